// The order in which nodes can run.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// `ends` and all that they depend on, each after its inputs, which are taken from first to last. Null ends are passed
/// over. The order follows from the connections alone, and not from when the nodes were added.
std::vector<const Node*> inputs_first(const std::vector<const Node*>& ends);

}  // namespace weft
