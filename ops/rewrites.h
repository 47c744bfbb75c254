// The fusion rules. None knows a model: they work on any graph.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// Rewrites `graph` into one with the same outputs, within rounding, and fewer passes over memory.
void fuse(Graph& graph);

/// The first of those rewrites: the ones whose ops have gradient rules.
void fuse_before_gradients(Graph& graph);

}  // namespace weft
