// The arguments, the gradient and the fusion of the group norm.
#include "weft/ops/group_norm/group_norm.h"

#include "weft/graph/rewrite.h"
#include "weft/graph/stored_op.h"
#include "weft/ops/checks.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/group_norm/op.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/reduce/op.h"

namespace weft {
namespace {

const StoredOp& stored = StoredOp::define<GroupNorm>(
    "group_norm",
    [](const GroupNorm& op) {
      return Attributes{{"groups", op.groups}, {"eps", op.eps}};
    },
    [](const StoredNode& node) {
      return group_norm(node[0], node.get<int64_t>("groups"), node[1], node[2], node.get<float>("eps"));
    });

Variable per_channel(std::string_view role, Variable values, const Dim& channels) {
  if (!values) return {};
  require_floats("group_norm", values);
  require_type("group_norm", role, values, {values.dtype(), {channels}});
  return cast(values, f32);
}

}  // namespace

std::string GroupNorm::name() const { return fmt::format("group_norm({}, {}){}", groups, eps, silu ? " + silu" : ""); }

std::vector<Variable> GroupNorm::gradient(const Backward& backward) const {
  if (silu) return {};
  const auto& in = backward.inputs;
  const auto found =
      in[x].graph().add(std::make_shared<GroupNormGradient>(*this), {in[x], in[scale], backward.gradients[0]});
  return {found[GroupNormGradient::of_x], sum_rows(found[GroupNormGradient::of_scale], f32),
          sum_rows(found[GroupNormGradient::of_shift], f32)};
}

bool fuse_silu_into_group_norm(Graph& graph, const Node& node) {
  const auto* op = node.as<Elementwise>();
  if (!op || op->formula != Elementwise::Formula{Activation::silu}) return false;
  const Node* norm = absorbable<GroupNorm>(node.inputs[0]);
  if (!norm || norm->as<GroupNorm>()->silu) return false;
  graph.replace(node.outputs[0], graph.add<GroupNorm>(norm->inputs, *norm->as<GroupNorm>(), true));
  return true;
}

Variable group_norm(Variable x, int64_t groups, Variable scale, Variable shift, float eps) {
  require_floats("group_norm", x);
  require(x.shape().rank() >= 2 && x.shape()[1].fixed(),
          "group_norm: x has shape {}, but should be [samples, channels, ...] with a fixed count of channels",
          x.shape());
  const Dim channels = x.shape()[1];
  require(groups > 0 && channels.size % groups == 0, "group_norm: {} channels do not divide into {} groups", channels,
          groups);
  require(eps > 0, "group_norm: eps is {}, but must be positive", eps);
  return x.graph().add<GroupNorm>(
      {x, per_channel("the scale", scale, channels), per_channel("the shift", shift, channels)},
      GroupNormSettings{groups, eps});
}

Variable group_norm(Variable x, int64_t groups, Tensor scale, Tensor shift, float eps) {
  const auto constant = [&](Tensor& values) {
    return values.data ? x.graph().constant(std::move(values), f32) : Variable();
  };
  return group_norm(x, groups, constant(scale), constant(shift), eps);
}

}  // namespace weft
