// The elementwise functions and their broadcasting.
#include <array>

#include "weft/ops/checks.h"
#include "weft/ops/elementwise/names.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/layout/layout.h"

namespace weft {
namespace {

Variable unary(Variable x, const Elementwise::Formula& formula) {
  if (formula == Elementwise::Formula{}) return x;
  require_floats(Elementwise(formula).name(), x);
  return x.graph().add<Elementwise>({x, {}}, formula);
}

Variable binary(std::string_view op, Variable a, Variable b, Combine combine) {
  require_floats(op, a);
  require(a.dtype() == b.dtype(), "{}: one operand is {} and the other {}", op, a.dtype(), b.dtype());
  const bool a_is_longer = a.shape().rank() >= b.shape().rank();
  Dims shape = (a_is_longer ? a : b).shape();
  const Dims& shorter = (a_is_longer ? b : a).shape();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Dim& dim = shape[shape.rank() - shorter.rank() + axis];
    require(dim == shorter[axis] || dim == 1 || shorter[axis] == 1, "{}: shapes {} and {} do not broadcast", op,
            a.shape(), b.shape());
    if (dim == 1) dim = shorter[axis];
  }
  return a.graph().add<Elementwise>({broadcast(a, shape), broadcast(b, shape)},
                                    Elementwise::Formula{.combine = combine});
}

}  // namespace

std::string to_string(Activation activation) {
  return std::string(activation_names.at(static_cast<size_t>(activation)));
}

std::string Elementwise::name() const {
  std::vector<std::string> parts;
  if (formula.activation != Activation::none)
    parts.push_back(to_string(formula.activation) + (formula.slope ? "'" : ""));
  if (formula.factor != 1) parts.push_back(fmt::format("scale({})", formula.factor));
  if (formula.combine != Combine::none) parts.emplace_back(formula.combine == Combine::add ? "add" : "multiply");
  return fmt::to_string(fmt::join(parts, " + "));
}

std::vector<Variable> Elementwise::gradient(const Backward& backward) const {
  if (formula.slope) return {};
  const Variable a = backward.inputs[0], b = backward.inputs[1], out = backward.gradients[0];
  const bool product = formula.combine == Combine::multiply;
  Variable of_a = scale(product ? out * b : out, formula.factor);
  // ReLU has the same slope at its result, so its input need not be kept.
  const Variable place = formula == Formula{Activation::relu} ? backward.outputs[0] : a;
  if (formula.activation != Activation::none)
    of_a = a.graph().add<Elementwise>({place, of_a}, Formula{formula.activation, 1, Combine::multiply, true});
  return {of_a, product ? out * unary(a, {formula.activation, formula.factor}) : out};
}

Variable activate(Variable x, Activation activation) { return unary(x, {.activation = activation}); }
Variable scale(Variable x, float factor) { return unary(x, {.factor = factor}); }
Variable add(Variable a, Variable b) { return binary("add", a, b, Combine::add); }
Variable multiply(Variable a, Variable b) { return binary("multiply", a, b, Combine::multiply); }

}  // namespace weft
