// Dropout on the CPU.
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/kernels.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/dropout/op.h"

namespace weft {

Kernel Dropout::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const Rows<float> in = operands.inputs[x], added = operands.inputs[residual], out = operands.outputs[0];
    const Mask mask = site.mask(static_cast<const int32_t*>(operands.inputs[key].data));
    const int64_t width = operands.outputs[0].width();
    const auto& kernels = dispatched<cpu::RowKernels>();
    operands.context.pool().for_ranges(
        operands.outputs[0].rows(), cpu::rows_per_task(width), [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            kernels.drop_along_row(mask, row, 0, in[row], out[row], width);
            if (added) kernels.apply({.combine = Combine::add}, out[row], added[row], out[row], width);
          }
        });
  });
}

}  // namespace weft
