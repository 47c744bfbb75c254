// The flat buffers' kernels on the CPU.
#include <numeric>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/training/op.h"

namespace weft {
namespace {

using cpu::array;
using cpu::Lanes;

constexpr int64_t elements_per_task = 1 << 14;

void update(const Operands& operands, const Update& op, int64_t begin, int64_t end) {
  const auto buffer = [&](int input) { return static_cast<float*>(operands.inputs[input].data); };
  float *gradients = buffer(op.gradients), *masters = buffer(op.masters), *firsts = buffer(op.first_moments),
        *seconds = buffer(op.second_moments);
  const float norm = *buffer(op.norm);
  for (int64_t block = begin; block < end && std::isfinite(norm); block += flat_alignment) {
    const UpdateRule rule(op.optimizer, *static_cast<const UpdateValues*>(operands.inputs[op.values].data), norm,
                          block < op.decaying);
    for (int64_t i = block; i < block + flat_alignment; i += Lanes::SizeAtCompileTime) {
      const auto load = [&](const float* from) -> Lanes { return from ? Lanes(Lanes::Map(from + i)) : Lanes::Zero(); };
      Lanes master = load(masters), first = load(firsts), second = load(seconds);
      rule.apply(master, load(gradients), first, second);
      Lanes::Map(masters + i) = master;
      if (firsts) Lanes::Map(firsts + i) = first;
      if (seconds) Lanes::Map(seconds + i) = second;
    }
  }
  if (op.clears) array(gradients + begin, end - begin).setZero();
  if (const TensorView& working = operands.inputs[op.working]; working.data)
    convert(masters + begin, f32, static_cast<std::byte*>(working.data) + begin * size_of(working.dtype), working.dtype,
            end - begin);
}

}  // namespace

Kernel Accumulate::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      const std::span<float> part = operands.outputs[0].span<float>().subspan(offsets[i]),
                             added = operands.inputs[terms + i].span<float>();
      operands.context.pool().for_ranges(added.size(), elements_per_task, [&](int64_t begin, int64_t end) {
        array(&part[begin], end - begin) += array(&added[begin], end - begin);
      });
    }
  });
}

Kernel FlatNorm::bind_cpu(const Operands& bound) const {
  const int64_t tasks = ceil_div(bound.inputs[0].elements(), elements_per_task);
  const auto run = [tasks](const Operands& operands) {
    const std::span<float> values = operands.inputs[0].span<float>();
    auto* squares = reinterpret_cast<float*>(operands.scratch);
    operands.context.pool().for_ranges(values.size(), elements_per_task, [&](int64_t begin, int64_t end) {
      squares[begin / elements_per_task] = array(&values[begin], end - begin).square().sum();
    });
    operands.outputs[0].span<float>()[0] = std::sqrt(std::accumulate(squares, squares + tasks, 0.0));
  };
  return {run, tasks * sizeof(float)};
}

Kernel Update::bind_cpu(const Operands&) const {
  return {[this](const Operands& operands) {
    operands.context.pool().for_ranges(operands.inputs[masters].elements(), elements_per_task,
                                       [&](int64_t begin, int64_t end) { update(operands, *this, begin, end); });
  }};
}

}  // namespace weft
