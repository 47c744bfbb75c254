// The arguments of the softmax and its logarithms.
#include "weft/ops/softmax/softmax.h"

#include "weft/ops/checks.h"
#include "weft/ops/softmax/op.h"

namespace weft {
namespace {

void require_logits(std::string_view op, Variable logits) {
  require_type(op, "the tensor of logits", logits, {f32, logits.shape()});
  require(logits.width() <= max_softmax_width, "{}: rows are {} wide, and the limit is {}", op, logits.width(),
          max_softmax_width);
}

}  // namespace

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
  require_type("log_probability", "the tensor of indices", indices, {i32, {logits.shape()[0]}});
  return logits.graph().add<Softmax>({logits, {}, indices}, true);
}

}  // namespace weft
