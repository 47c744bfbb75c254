// The shape and gradient rules of matrix products.
#include "weft/ops/matmul/matmul.h"

#include "weft/ops/checks.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/matmul/op.h"
#include "weft/ops/reduce/op.h"

namespace weft {

std::string Matmul::name() const {
  return activation == Activation::none ? "matmul" : fmt::format("matmul + {}", activation);
}

std::vector<Type> Matmul::infer(std::span<const Variable> inputs) const {
  return {{dtype, inputs[x].shape().with_width(inputs[weight].shape()[0].size)}};
}

std::vector<Variable> Matmul::gradient(const Backward& backward) const {
  const auto& in = backward.inputs;
  if (activation != Activation::none || dtype != in[x].dtype()) return {};
  const Variable out = backward.gradients[0];
  const Variable out_rows = reshape(out, {-1, out.width()}), x_rows = reshape(in[x], {-1, in[x].width()});
  // A weight that is stored [in, out] gets its gradient in that order too.
  const Variable stored = transpose(in[weight]);
  const bool stored_transposed = in[weight].producer() && in[weight].producer()->inputs[0] == stored;
  const Variable of_weight = stored_transposed ? transpose(out.graph().add<OuterProduct>({x_rows, out_rows}))
                                               : out.graph().add<OuterProduct>({out_rows, x_rows});
  return {linear(out, stored), of_weight, sum_rows(out_rows, dtype), out};
}

Nested bind_outer_product(const Context& context, const TensorView& left, const TensorView& right,
                          const TensorView& addend, const TensorView& out) {
  return {
      std::make_shared<Matmul>(out.dtype), context, {left.transpose(0, 1), right.transpose(0, 1), {}, addend}, {out}};
}

Kernel OuterProduct::bind(const Operands& bound) const {
  Nested product = bind_outer_product(bound.context, bound.inputs[left], bound.inputs[right], {}, bound.outputs[0]);
  const auto run = [product](const Operands& o) mutable {
    product.run({o.inputs[left].data, o.inputs[right].data}, {o.outputs[0].data}, o.scratch);
  };
  return {run, product.scratch_bytes()};
}

Variable linear(Variable x, Variable weight, Variable bias) {
  require_floats("linear", x);
  require(weight.shape().rank() == 2 && weight.shape().fixed(), "linear: the weight has shape {}, not [out, in]",
          weight.shape());
  const Dim features = weight.shape()[0];
  require_type("linear", "the weight", weight, {x.dtype(), {features, x.width()}});
  require_type("linear", "the bias", bias, {x.dtype(), {features}});
  return x.graph().add<Matmul>({x, weight, bias, {}}, x.dtype());
}

Variable matmul(Variable x, Variable matrix) {
  require(matrix.shape().rank() == 2 && matrix.shape()[0] == x.width(), "matmul: shapes {} and {} do not fit",
          x.shape(), matrix.shape());
  return linear(x, transpose(matrix));
}

}  // namespace weft
