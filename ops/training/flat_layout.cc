// Lays parameters out, and makes a graph read them from there.
#include "weft/ops/training/flat_layout.h"

#include <algorithm>

#include "weft/ops/checks.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/views.h"
#include "weft/ops/training/op.h"

namespace weft {
namespace {

bool learns(Variable variable) { return variable && variable.role() == Role::parameter && !variable.is_constant(); }

/// What a graph reads as one tensor: each stack of parameters that learn, and then each such parameter by itself.
std::vector<std::pair<Variable, std::vector<Variable>>> find_groups(const Graph& graph) {
  std::vector<std::pair<Variable, std::vector<Variable>>> groups;
  for (const Node* node : graph.schedule())
    if (stacks_rows(*node) && std::ranges::all_of(node->inputs, learns))
      groups.emplace_back(node->outputs[0], node->inputs);
  for (const Variable parameter : graph.variables(Role::parameter))
    if (learns(parameter) && !parameter.users().empty()) groups.push_back({parameter, {parameter}});
  return groups;
}

}  // namespace

FlatLayout::FlatLayout(const Graph& graph, const std::function<bool(Variable)>& decays) {
  const auto groups = find_groups(graph);
  require(!groups.empty(), "there is nothing to train: every parameter is frozen or unused");
  dtype_ = groups[0].first.dtype();
  for (const bool decaying : {true, false}) {
    const auto belongs = [&](Variable parameter) {
      return decays(parameter) == decaying && !parts_.contains(parameter.name());
    };
    for (const auto& [whole, parameters] : groups) {
      if (!std::ranges::all_of(parameters, belongs)) continue;
      for (const Variable parameter : parameters) {
        require(parameter.dtype() == dtype_, "parameter '{}' is {}, but others that learn are {}", parameter.name(),
                parameter.dtype(), dtype_);
        const Shape shape = parameter.shape().resolve();
        if (parts_.emplace(parameter.name(), Part{size_, shape}).second) size_ += shape.elements();
      }
      size_ = round_up(size_, flat_alignment);
    }
    if (decaying) decaying_ = size_;
  }
}

std::optional<int64_t> FlatLayout::offset_of(const std::vector<Variable>& parameters) const {
  const int64_t first = parts_.at(parameters[0].name()).offset;
  for (int64_t next = first; const Variable parameter : parameters) {
    const Part& part = parts_.at(parameter.name());
    require_type("learner", parameter.name(), parameter, {dtype_, part.shape});
    if (part.offset != next) return std::nullopt;
    next += part.shape.elements();
  }
  return first;
}

std::vector<std::pair<Variable, int64_t>> FlatLayout::attach(Graph& graph, Variable flat) const {
  std::vector<std::pair<Variable, int64_t>> views;
  for (const auto& [whole, parameters] : find_groups(graph)) {
    const std::optional<int64_t> offset = offset_of(parameters);
    if (!offset || whole.users().empty()) continue;
    const Variable view = reshape(slice(flat, 0, *offset, *offset + whole.shape().resolve().elements()), whole.shape());
    graph.replace(whole, view);
    views.emplace_back(view, *offset);
  }
  return views;
}

}  // namespace weft
