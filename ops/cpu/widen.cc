// The float32 stand-ins of 16-bit operands.
#include "weft/ops/cpu/widen.h"

#include "weft/memory/buffer.h"

namespace weft::cpu {
namespace {

bool is_narrow(const TensorView& view) { return view.dtype == f16 || view.dtype == bf16; }

size_t aligned(size_t bytes) { return round_up(bytes, buffer_alignment); }

}  // namespace

Kernel widened(const Operands& operands, std::function<void(const Operands&)> run, size_t scratch_bytes) {
  Operands wide = operands;
  size_t bytes = 0;
  for (auto* views : {&wide.inputs, &wide.outputs})
    for (TensorView& view : *views) {
      if (!is_narrow(view)) continue;
      view = {view.data, f32, view.shape, view.device};
      bytes += aligned(view.bytes());
    }
  if (bytes == 0) return {std::move(run), scratch_bytes};

  const auto run_wide = [wide, run = std::move(run)](const Operands& given) mutable {
    wide.scratch = given.scratch;
    const auto point = [&](const TensorView& original, TensorView& view) {
      view.data = is_narrow(original) ? wide.scratch : original.data;
      if (is_narrow(original)) wide.scratch += aligned(view.bytes());
    };
    for (size_t i = 0; i < given.inputs.size(); ++i) point(given.inputs[i], wide.inputs[i]);
    for (size_t i = 0; i < given.outputs.size(); ++i) point(given.outputs[i], wide.outputs[i]);

    for (size_t i = 0; i < given.inputs.size(); ++i)
      if (is_narrow(given.inputs[i])) given.context.copy(given.inputs[i], wide.inputs[i]);
    run(wide);
    for (size_t i = 0; i < given.outputs.size(); ++i)
      if (is_narrow(given.outputs[i])) given.context.copy(wide.outputs[i], given.outputs[i]);
  };
  return {run_wide, bytes + scratch_bytes};
}

}  // namespace weft::cpu
