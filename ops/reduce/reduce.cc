// The sum of all elements, and its gradient.
#include "weft/ops/reduce/reduce.h"

#include "weft/ops/checks.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/spare_rows.h"
#include "weft/ops/matmul/matmul.h"
#include "weft/ops/reduce/op.h"
#include "weft/ops/sum_to/op.h"

namespace weft {

std::vector<Variable> SumRows::gradient(const Backward& backward) const {
  const Variable x = backward.inputs[0];
  return {without_spare_rows(broadcast(cast(backward.gradients[0], x.dtype()), x.shape()))};
}

Variable sum_columns(Variable x) {
  return linear(x, x.graph().constant(Tensor::from(std::vector(x.width(), 1.f), {1, x.width()}), x.dtype()));
}

Variable sum(Variable x) {
  require_floats("sum", x);
  // No matrix has the product of two symbols as its rows, so all but the first are summed away before.
  Dims kept = x.shape();
  for (int symbols = 0; Dim & dim : kept)
    if (!dim.fixed() && symbols++ > 0) dim = 1;
  if (kept != x.shape()) x = sum_to(cast(x, f32), kept);
  const Dim width = x.shape().rank() > 1 && x.shape().back().fixed() ? x.width() : 1;
  const Variable columns = x.graph().add<SumRows>({reshape(x, {-1, width})}, f32, true);
  return reshape(width == 1 ? columns : sum_rows(reshape(columns, {-1, 1}), f32), {});
}

}  // namespace weft
