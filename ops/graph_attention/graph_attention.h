// Attention along the edges of a graph (arXiv 1710.10903).
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// The incoming edges of some nodes, the targets, which are the first rows of the nodes that the edges come from.
/// Target i has the edges from `begins[i]` up to `ends[i]`, and no two targets share one. An index out of range is an
/// error on the CPU; the GPU cannot throw, and passes over it.
struct Neighbors {
  Variable begins, ends;  ///< i32 [targets]. In CSR form, the offsets without the last and without the first.
  Variable sources;       ///< i32 [edges]: the row that each edge comes from.
};

struct GraphAttentionOptions {
  float negative_slope = 0.2f;
  bool self_loops = false;  ///< Each target has exactly one edge from itself, whatever its list says.
  float dropout = 0;        ///< Of the edges' weights.
};

/// f32 [nodes, vectors x heads]: the dot product of each head of `values` [nodes, heads x size] with that head of each
/// of `vectors` [heads, size].
Variable head_scores(Variable values, const std::vector<Variable>& vectors);

/// [targets, heads x size]. `scores` is f32 [nodes, 2 x heads]: those of each node as a source, then as a target. Per
/// head, an edge gets the leaky ReLU of the sum of the two, and a target the sum of its sources' `values`, weighted by
/// the softmax over its edges. One with no edge gets zeros.
Variable graph_attention(Variable values, Variable scores, const Neighbors& neighbors,
                         const GraphAttentionOptions& options = {});

/// The first `count` rows of the matrix `x`, with zeros for any that it lacks: a target's own row.
Variable leading_rows(Variable x, const Dim& count);

}  // namespace weft
