// The losses of rows of logits on the CPU.
#include <algorithm>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/kernels.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/loss/op.h"

namespace weft {

Kernel RowLosses::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const LossRows<float> a(operands, smoothing);
    const auto& kernels = dispatched<cpu::RowKernels>();
    operands.context.pool().for_ranges(
        operands.inputs[0].rows(), cpu::rows_per_task(a.classes), [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            // The gradient may take the place of the logits.
            const float* logits = a.logits[row];
            const float peak = kernels.largest(logits, a.classes), labelled = a.logit_of_label(row);
            const float sum = cpu::array(logits, a.classes).sum();
            const int64_t best = std::find(logits, logits + a.classes - 1, peak) - logits;
            const float mass = kernels.exponentiate(logits, peak, a.gradient ? a.gradient[row] : nullptr, a.classes);
            a.finish(row, peak + std::log(mass), labelled, sum, best);
            if (!a.gradient) continue;
            auto gradient = cpu::array(a.gradient[row], a.classes);
            gradient = a.weights[row] / mass * gradient - a.weights[row] * a.target(false);
            if (!std::isnan(labelled))
              a.gradient[row][a.labels[row]] -= a.weights[row] * (a.target(true) - a.target(false));
          }
        });
  });
}

}  // namespace weft
