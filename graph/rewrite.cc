// The loop that drives rewrite rules.
#include "weft/graph/rewrite.h"

#include <algorithm>

#include "weft/graph/order.h"

namespace weft {

void rewrite(Graph& graph, std::initializer_list<Rule> rules, Sweep sweep) {
  graph.prune();
  for (bool changed = true; changed;) {
    changed = false;
    std::vector<const Node*> nodes = graph.schedule();
    if (sweep == Sweep::backwards) std::ranges::reverse(nodes);
    for (const Node* node : nodes)
      for (const Rule rule : rules) {
        if (node->removed || node->outputs[0].is_constant()) break;
        graph.edit_at(node);
        changed |= rule(graph, *node);
      }
  }
  graph.edit_at(nullptr);
}

bool depends_on(Variable variable, const Node& node) {
  return std::ranges::count(inputs_first({variable.producer()}), &node);
}

void join_nodes(const Node& maker, const Node& reader, std::shared_ptr<const Op> op, std::vector<Variable> inputs) {
  Graph& graph = maker.outputs[0].graph();
  graph.edit_at(&maker);
  const std::vector<Variable> outputs = graph.add(std::move(op), std::move(inputs));
  auto next = outputs.begin();
  for (const Node* old : {&maker, &reader})
    for (const Variable output : old->outputs) graph.replace(output, *next++);
}

}  // namespace weft
