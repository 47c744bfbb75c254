// Walks a graph backwards, and asks each op for its gradient rule.
#include "weft/ops/training/differentiate.h"

#include <algorithm>
#include <set>

#include "weft/ops/checks.h"
#include "weft/ops/layout/pad.h"
#include "weft/ops/layout/spare_rows.h"
#include "weft/ops/loss/op.h"
#include "weft/ops/norm/op.h"

namespace weft {
namespace {

/// Gives the backward pass its activations: the forward pass's own, or ones that are made again from those it kept.
class Activations {
 public:
  Activations(const std::vector<const Node*>& forward, bool recompute) : recompute_(recompute) {
    for (const Node* node : forward) turns_.emplace(node, turns_.size());
  }

  std::vector<Variable> operator()(std::vector<Variable> variables) {
    if (!recompute_) return variables;
    std::vector<const Node*> missing;
    for (std::vector pending = variables; !pending.empty();) {
      const Variable variable = pending.back();
      pending.pop_back();
      if (is_kept(variable) || !made_again_.insert(variable.producer()).second) continue;
      missing.push_back(variable.producer());
      std::ranges::copy(variable.producer()->inputs, std::back_inserter(pending));
    }
    std::ranges::sort(missing, {}, [&](const Node* node) { return turns_.at(node); });
    for (const Node* node : missing) make_again(*node);
    return latest(std::move(variables));
  }

 private:
  void make_again(const Node& node) {
    const std::vector<Variable> inputs = latest(node.inputs);
    if (node.as<ViewOp>() && inputs == node.inputs) return;
    const std::vector<Variable> outputs = node.outputs[0].graph().add(node.op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      if (!is_kept(node.outputs[i])) again_[node.outputs[i].id()] = outputs[i];
  }

  std::vector<Variable> latest(std::vector<Variable> variables) const {
    for (Variable& variable : variables)
      if (const auto found = again_.find(variable.id()); found != again_.end()) variable = found->second;
    return variables;
  }

  /// Norms read the residual stream, which is all that passes from one part of a block to the next.
  static bool is_kept(Variable variable) {
    if (!variable || variable.role() != Role::computed || variable.is_constant() || !is_float(variable.dtype()))
      return true;
    return variable.producer()->as<Loss>() || std::ranges::any_of(variable.users(), [&](const Node* user) {
             return (user->as<Norm>() || user->as<Loss>()) && user->inputs[0] == variable;
           });
  }

  bool recompute_;
  std::map<const Node*, size_t> turns_;  // In the forward pass.
  std::set<const Node*> made_again_;
  std::map<int, Variable> again_;
};

}  // namespace

std::vector<Variable> gradients(Variable result, const std::vector<Variable>& variables,
                                const GradientOptions& options) {
  require_floats("gradients", result);
  require_type("gradients", "the gradient to start from", options.start, result.type());
  require(options.start || result.shape().empty(),
          "gradients: the result has shape {}, so it needs a gradient to start from", result.shape());
  Graph& graph = result.graph();
  const std::vector<const Node*> nodes = graph.dependencies(result);

  std::vector<bool> varies(graph.variable_count());
  const auto is_varying = [&](Variable variable) { return variable && varies[variable.id()]; };
  for (const Variable variable : variables) {
    require(&variable.graph() == &graph, "gradients: a variable belongs to another graph");
    varies[variable.id()] = is_float(variable.dtype());
  }
  for (const Node* node : nodes)
    for (const Variable output : node->outputs)
      if (is_float(output.dtype()) && std::ranges::any_of(node->inputs, is_varying)) varies[output.id()] = true;

  std::vector<std::vector<Variable>> terms(graph.variable_count());
  const auto total = [&](Variable variable) {
    std::vector<Variable>& found = terms[variable.id()];
    if (found.size() > 1) found = {add_all(found)};
    return found.empty() ? Variable() : found[0];
  };
  if (is_varying(result))
    terms[result.id()] = {options.start ? with_zeros_in_spare_rows(options.start)
                                        : graph.constant(Tensor::from(std::vector{1.f}).reshape({}), result.dtype())};

  Activations activations(nodes, options.recompute);
  const auto go_back_through = [&](const Node& node) {
    std::vector<Variable> of_outputs(node.outputs.size());
    std::ranges::transform(node.outputs, of_outputs.begin(), total);
    if (std::ranges::none_of(of_outputs, &Variable::operator bool) || std::ranges::none_of(node.inputs, is_varying))
      return;
    const std::vector<Variable> inputs = activations(node.inputs), outputs = activations(node.outputs);
    Backward backward{inputs, outputs, of_outputs};
    std::ranges::transform(node.inputs, std::back_inserter(backward.wanted), is_varying);
    const std::vector<Variable> of_inputs = node.op->gradient(backward);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!backward.wanted[i]) continue;
      require(i < of_inputs.size() && of_inputs[i], "{}: it has no gradient for input {}", node.op->name(), i);
      require_type(node.op->name(), "a gradient", of_inputs[i], inputs[i].type());
      terms[node.inputs[i].id()].push_back(of_inputs[i]);
    }
  };
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node)
    graph.scoped((*node)->scope, [&] { return go_back_through(**node), Variable(); });

  std::vector<Variable> found(variables.size());
  std::ranges::transform(variables, found.begin(), total);
  return found;
}

}  // namespace weft
