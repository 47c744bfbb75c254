// A depth-first walk. It is a loop, since a deep graph would overflow the stack.
#include "weft/graph/order.h"

#include "weft/runtime/require.h"

namespace weft {

std::vector<const Node*> inputs_first(const std::vector<const Node*>& ends) {
  std::vector<const Node*> order;
  std::vector<bool> entered, left;                   // By the node's id.
  std::vector<std::pair<const Node*, size_t>> path;  // A node, and how many of its inputs have been visited.
  const auto visit = [&](const Node* node) {
    if (!node) return;
    if (node->id >= std::ssize(entered)) entered.resize(node->id + 1), left.resize(node->id + 1);
    if (left[node->id]) return;
    if (entered[node->id]) fail("{}: it depends on its own result", node->op->name());
    entered[node->id] = true;
    path.emplace_back(node, 0);
  };
  for (const Node* end : ends)
    for (visit(end); !path.empty();) {
      auto& [node, visited] = path.back();
      if (visited == node->inputs.size()) {
        left[node->id] = true;
        order.push_back(node);
        path.pop_back();
      } else if (const Variable input = node->inputs[visited++]) {
        visit(input.producer());
      }
    }
  return order;
}

}  // namespace weft
