// The arguments and gradients of the softmax and its logarithms.
#include "weft/ops/softmax/softmax.h"

#include "weft/ops/checks.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/loss/op.h"
#include "weft/ops/reduce/op.h"
#include "weft/ops/softmax/op.h"

namespace weft {
namespace {

void require_logits(std::string_view op, Variable logits) {
  require_type(op, "the tensor of logits", logits, {f32, logits.shape()});
  require(logits.width() <= max_softmax_width, "{}: rows are {} wide, and the limit is {}", op, logits.width(),
          max_softmax_width);
}

}  // namespace

std::vector<Variable> Softmax::gradient(const Backward& backward) const {
  const auto& in = backward.inputs;
  const Variable x = in[logits], out = backward.gradients[0];
  const auto less = [](Variable a, Variable b) { return a + scale(b, -1); };
  if (in[indices])  // It is the negative of a cross-entropy.
    return {x.graph().add(std::make_shared<Loss>(0, Loss::of_x), {x, in[indices], scale(out, -1), {}, {}})[Loss::of_x]};
  if (!logarithm) return {backward.outputs[0] * less(out, sum_columns(out * backward.outputs[0]))};
  const Variable own = in[others] ? out * activate(less(log_softmax(x), in[others]), Activation::sigmoid) : out;
  return {less(own, softmax(x) * sum_columns(own)), less(out, own)};
}

Variable softmax(Variable logits) {
  require_logits("softmax", logits);
  return logits.graph().add<Softmax>({logits, {}, {}}, false);
}

Variable log_softmax(Variable logits, Variable others) {
  require_logits("log_softmax", logits);
  require_type("log_softmax", "the tensor that is added", others, logits.type());
  return logits.graph().add<Softmax>({logits, others, {}}, true);
}

Variable log_probability(Variable logits, Variable indices) {
  require_logits("log_probability", logits);
  require_matrix("log_probability", "the tensor of logits", logits);
  require(indices, "log_probability: it needs indices");
  require_type("log_probability", "the tensor of indices", indices, {i32, {logits.shape()[0]}});
  return logits.graph().add<Softmax>({logits, {}, indices}, true);
}

}  // namespace weft
