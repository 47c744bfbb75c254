// Finds the dropout behind a norm's gradient, and runs the two apart where no kernel joins them.
#include "weft/ops/norm/gradient.h"

#include "weft/graph/rewrite.h"
#include "weft/ops/nested.h"

namespace weft {

std::vector<Type> DroppedNormGradient::infer(std::span<const Variable> inputs) const {
  std::vector<Type> types = norm.infer(inputs);
  types.push_back(types[of_x]);
  return types;
}

Kernel DroppedNormGradient::bind(const Operands& bound) const {
  if constexpr (WEFT_HAS_CUDA)
    if (auto kernel =
            bound.context.device().is_cuda() ? cuda::bind_one_pass(norm.formula, &dropout, bound) : std::nullopt)
      return *kernel;

  const auto &in = bound.inputs, &out = bound.outputs;
  Nested first(std::make_shared<NormGradient>(norm), bound.context, {in.begin(), in.begin() + key},
               {out.begin(), out.begin() + dropped});
  Nested second(std::make_shared<Dropout>(dropout), bound.context, {out[of_x], in[key], {}}, {out[dropped]});
  const auto run = [first, second](const Operands& operands) mutable {
    const auto &from = operands.inputs, &to = operands.outputs;
    first.run({from[0].data, from[1].data, from[2].data, from[3].data}, {to[0].data, to[1].data, to[2].data},
              operands.scratch);
    second.run({to[of_x].data, from[key].data}, {to[dropped].data}, operands.scratch);
  };
  return {run, std::max(first.scratch_bytes(), second.scratch_bytes())};
}

bool fuse_dropout_gradient(Graph&, const Node& node) {
  const auto* dropout = node.as<Dropout>();
  const Node* maker = dropout && !node.inputs[Dropout::residual] ? node.inputs[Dropout::x].producer() : nullptr;
  const auto* norm = maker ? maker->as<NormGradient>() : nullptr;
  if (!norm || !norm->of_parameters || node.inputs[Dropout::x] != maker->outputs[0]) return false;
  std::vector<Variable> inputs = maker->inputs;
  inputs.push_back(node.inputs[Dropout::key]);
  join_nodes(*maker, node, std::make_shared<DroppedNormGradient>(*norm, *dropout), inputs);
  return true;
}

}  // namespace weft
