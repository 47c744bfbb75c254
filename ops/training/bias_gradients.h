// A bias's gradient is the sum of the rows of a matrix. The kernel that writes the matrix can add them up as it goes.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// The rewrite rule that moves such a sum into the gradient of a norm, of an activation or of attention.
bool fuse_bias_gradient(Graph& graph, const Node& node);

}  // namespace weft
