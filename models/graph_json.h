// A graph as JSON, and back. docs/engines.md has the layout.
#pragma once

#include "weft/formats/json_fwd.h"
#include "weft/formats/safetensors.h"
#include "weft/graph/graph.h"
#include "weft/graph/weights.h"

namespace weft {

/// Describes the inputs of `graph`, and all that its outputs and state need. The values of its parameters and constants
/// go into `tensors`. Throws unless `build_graph` would make the same graph of them.
Json describe_graph(const Graph& graph, const Weights& weights, Tensors& tensors);

/// Builds into an empty `graph`, with every check that a program's own calls would meet, and returns its weights.
Weights build_graph(const Json& description, const Tensors& tensors, Graph& graph);

}  // namespace weft
