// The rewrites that quantize products with constant weights. docs/quantization.md gives their rules.
#pragma once

#include "weft/graph/graph.h"
#include "weft/graph/quantization.h"

namespace weft {

/// Throws if the context's device cannot run it.
void require_support(const Context& context, Quantization kind);

/// It takes matmuls with their epilogues, and norms that no matmul has taken in.
void quantize_to_fp8(Graph& graph);

/// Whether `node` is a product whose weight int8 codes.
bool suits_int8(const Node& node);

/// It takes matmuls with all that has been fused into them.
void quantize_to_int8(Graph& graph);

}  // namespace weft
