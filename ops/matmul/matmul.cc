// The shape rule of matrix products.
#include "weft/ops/matmul/matmul.h"

#include "weft/ops/checks.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/matmul/op.h"

namespace weft {

std::string Matmul::name() const {
  return activation == Activation::none ? "matmul" : fmt::format("matmul + {}", activation);
}

std::vector<Type> Matmul::infer(std::span<const Variable> inputs) const {
  return {{dtype, inputs[x].shape().with_width(inputs[weight].shape()[0].size)}};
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
