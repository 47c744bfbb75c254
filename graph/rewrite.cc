// The loop that drives rewrite rules.
#include "weft/graph/rewrite.h"

namespace weft {

void rewrite(Graph& graph, std::initializer_list<Rule> rules) {
  graph.prune();
  for (bool changed = true; changed;) {
    changed = false;
    for (const Node* node : graph.schedule())
      for (const Rule rule : rules) {
        if (node->removed || node->outputs[0].is_constant()) break;
        graph.edit_at(node);
        changed |= rule(graph, *node);
      }
  }
  graph.edit_at(nullptr);
}

}  // namespace weft
