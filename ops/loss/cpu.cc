// The losses of rows of logits on the CPU.
#include <algorithm>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/loss/op.h"

namespace weft {

Kernel RowLosses::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const LossRows<float> a(operands, smoothing);
    operands.context.pool().for_ranges(
        operands.inputs[0].rows(), cpu::rows_per_task(a.classes), [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            const auto logits = cpu::array(a.logits[row], a.classes);
            const float peak = logits.maxCoeff(), labelled = a.logit_of_label(row);
            const auto weights = (logits - peak).max(cpu::least_exponent).exp();
            const float mass = weights.sum();
            a.finish(row, peak + std::log(mass), labelled, logits.sum(),
                     std::find(a.logits[row], a.logits[row] + a.classes - 1, peak) - a.logits[row]);
            if (!a.gradient) continue;
            cpu::array(a.gradient[row], a.classes) = a.weights[row] * (weights / mass - a.target(false));
            if (!std::isnan(labelled))
              a.gradient[row][a.labels[row]] -= a.weights[row] * (a.target(true) - a.target(false));
          }
        });
  });
}

}  // namespace weft
