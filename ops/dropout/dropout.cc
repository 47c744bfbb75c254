// The arguments and the gradient of dropout.
#include "weft/ops/dropout/dropout.h"

#include "weft/ops/checks.h"
#include "weft/ops/dropout/op.h"

namespace weft {

std::pair<DropoutSite, Variable> DropoutSite::add_to(Graph& graph, float rate) {
  require(0 <= rate && rate < 1, "dropout: the rate is {}, but must be at least 0 and below 1", rate);
  if (rate == 0) return {};
  const Variable key = graph.input(std::string(random_key_input), i32, {2});
  return {{rate, static_cast<uint32_t>(graph.variable_count())}, key};
}

std::string Dropout::name() const { return fmt::format("dropout({})", site.rate); }

std::vector<Variable> Dropout::gradient(const Backward& backward) const {
  const Variable out = backward.gradients[0];
  return {out.graph().add<Dropout>({out, backward.inputs[key], {}}, site), {}, out};
}

Variable dropout(Variable x, float rate) {
  require_floats("dropout", x);
  const auto [site, key] = DropoutSite::add_to(x.graph(), rate);
  return key ? x.graph().add<Dropout>({x, key, {}}, site) : x;
}

}  // namespace weft
