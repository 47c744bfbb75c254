// `sum_to` on the CPU. A task owns one sum.
#include <numeric>

#include "weft/ops/cpu/widen.h"
#include "weft/ops/sum_to/op.h"

namespace weft {

Kernel SumTo::bind_cpu(const Operands& bound) const {
  const Shape &from = bound.inputs[0].shape, &to = bound.outputs[0].shape;
  return cpu::widened(bound,
                      [sums = Places(from, to, false), terms = Places(from, to, true)](const Operands& operands) {
                        const int64_t run = terms.strides[0] == 1 ? terms.sizes[0] : 1;
                        operands.context.pool().for_each(sums.count, [&](int64_t sum) {
                          const float* x = static_cast<const float*>(operands.inputs[0].data) + sums[sum];
                          double total = 0;
                          for (int64_t term = 0; term < terms.count; term += run)
                            total = std::accumulate(x + terms[term], x + terms[term] + run, total);
                          static_cast<float*>(operands.outputs[0].data)[sum] = static_cast<float>(total);
                        });
                      });
}

}  // namespace weft
