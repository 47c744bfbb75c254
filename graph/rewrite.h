// Applies pattern rules to a graph.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// Looks at one node. If its pattern is there, it adds better nodes, has them replace the old, and returns true.
using Rule = bool (*)(Graph& graph, const Node& node);

/// The order in which rules see the nodes. One that works its way towards the inputs gets there in one pass
/// `backwards`.
enum class Sweep { forwards, backwards };

/// Applies `rules` wherever they match, until none does.
void rewrite(Graph& graph, std::initializer_list<Rule> rules, Sweep sweep = Sweep::forwards);

/// Whether `node` must run before `variable` can be made. Then no rule may have `node` read it.
bool depends_on(Variable variable, const Node& node);

/// Replaces `maker` and `reader`, which reads it, with one node that has the outputs of the first and then the second.
void join_nodes(const Node& maker, const Node& reader, std::shared_ptr<const Op> op, std::vector<Variable> inputs);

/// The node that makes `variable`, if its op is a `T` and one reader is all that `variable` has. A rule may absorb it.
template <class T>
const Node* absorbable(Variable variable) {
  const Node* producer = variable ? variable.producer() : nullptr;
  return producer && producer->as<T>() && variable.users().size() == 1 && !variable.is_output() ? producer : nullptr;
}

}  // namespace weft
