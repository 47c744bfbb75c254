// The fusion rules. None knows a model: they work on any graph.
#pragma once

#include "weft/graph/graph.h"
#include "weft/graph/quantization.h"

namespace weft {

/// Rewrites `graph` into one with the same outputs, within rounding, and fewer passes over memory.
/// Quantizing changes the outputs by more than that. With `packs`, the result is for the CPU's kernels alone.
void fuse(Graph& graph, Quantization quantize = Quantization::none, bool packs = false);

/// The first of those rewrites: the ones whose ops have gradient rules.
void fuse_before_gradients(Graph& graph);

}  // namespace weft
