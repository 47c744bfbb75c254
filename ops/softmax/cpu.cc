// The softmax on the CPU.
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/kernels.h"
#include "weft/ops/softmax/log_sum_exp.h"
#include "weft/ops/softmax/op.h"

namespace weft {

float cpu::log_sum_exp(const float* values, int count) {
  const auto& kernels = dispatched<RowKernels>();
  const float peak = kernels.largest(values, count);
  return peak + std::log(kernels.exponentiate(values, peak, nullptr, count));
}

Kernel Softmax::bind_cpu(const Operands&) const {
  return {[this](const Operands& operands) {
    const SoftmaxRows rows(operands, logarithm);
    operands.context.pool().for_ranges(operands.inputs[logits].rows(), cpu::rows_per_task(rows.width),
                                       [&](int64_t begin, int64_t end) {
                                         for (int64_t row = begin; row < end; ++row)
                                           rows.write(row, cpu::log_sum_exp(rows.logits[row], rows.width), 0, 1);
                                       });
  }};
}

}  // namespace weft
