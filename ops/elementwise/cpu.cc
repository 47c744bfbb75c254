// Elementwise formulas on the CPU.
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/kernels.h"
#include "weft/ops/cpu/widen.h"

namespace weft {

void cpu::apply(const Elementwise::Formula& formula, const float* a, const float* b, float* out, int64_t count) {
  dispatched<RowKernels>().apply(formula, a, b, out, count);
}

Kernel Elementwise::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const Rows<float> a = operands.inputs[0], b = operands.inputs[1], out = operands.outputs[0];
    const int64_t width = operands.outputs[0].width();
    operands.context.pool().for_ranges(operands.outputs[0].rows(), cpu::rows_per_task(width),
                                       [&](int64_t begin, int64_t end) {
                                         for (int64_t row = begin; row < end; ++row)
                                           cpu::apply(formula, a[row], b ? b[row] : nullptr, out[row], width);
                                       });
  });
}

}  // namespace weft
