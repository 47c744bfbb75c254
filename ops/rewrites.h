// The fusion rules. None knows a model: they work on any graph.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// Rewrites `graph` into one with the same outputs, within rounding, and fewer passes over memory.
void fuse(Graph& graph);

}  // namespace weft
