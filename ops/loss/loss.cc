// The arguments and the gradient rule of cross-entropy.
#include "weft/ops/loss/loss.h"

#include "weft/ops/checks.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/spare_rows.h"
#include "weft/ops/loss/op.h"

namespace weft {

std::vector<Type> Loss::infer(std::span<const Variable> inputs) const {
  std::vector<Type> types{{f32, {}}, inputs[labels].type(), inputs[x].type()};
  if (const Variable matrix = inputs[projection])
    types.insert(types.end(), {{f32, matrix.shape()}, {f32, {matrix.shape()[0]}}});
  types.resize(last_output + 1);
  return types;
}

std::vector<Variable> Loss::gradient(const Backward& backward) const {
  if (last_output != predictions) return {};
  const auto& in = backward.inputs;
  const Output last = backward.wanted[bias] ? of_bias : backward.wanted[projection] ? of_projection : of_x;
  const std::vector<Variable> found =
      in[x].graph().add(std::make_shared<Loss>(smoothing, last), {in.begin(), in.end()});

  const Variable factor = backward.gradients[loss];
  const bool is_one = factor.values() && factor.values()->values<float>()[0] == 1;
  const auto scaled = [&](Output output, Input input) {
    if (output > last) return Variable();
    return cast(is_one ? found[output] : found[output] * cast(factor, found[output].dtype()), in[input].dtype());
  };
  return {scaled(of_x, x), {}, {}, scaled(of_projection, projection), scaled(of_bias, bias)};
}

CrossEntropy cross_entropy(Variable logits, Variable labels, Variable weights, float smoothing) {
  constexpr std::string_view op = "cross_entropy";
  require_floats(op, logits);
  require_matrix(op, "the tensor of logits", logits);
  require(labels && weights, "cross_entropy: it needs labels and weights");
  require_type(op, "the tensor of labels", labels, {i32, {logits.shape()[0]}});
  require_type(op, "the tensor of weights", weights, {f32, {logits.shape()[0]}});
  require(0 <= smoothing && smoothing <= 1, "cross_entropy: the smoothing is {}, but must be from 0 to 1", smoothing);
  const auto outputs = logits.graph().add(std::make_shared<Loss>(smoothing),
                                          {logits, labels, with_zeros_in_spare_rows(weights), {}, {}});
  return {outputs[Loss::loss], outputs[Loss::predictions]};
}

}  // namespace weft
