// How a graph network reaches the features and the neighbours of its nodes.
#pragma once

#include <string>

#include "weft/ops/graph_attention/graph_attention.h"

namespace weft {

/// The operands of one graph attention layer. Each has a row for every node that the layer reads.
struct GraphAttentionCall {
  int64_t layer = 0;  ///< Counted from 0.
  Variable inputs;    ///< Of the layer.
  Variable values, scores;
  GraphAttentionOptions options;
};

/// Each has a row for every node that the layer answers for.
struct AttendedNodes {
  Variable values;
  Variable inputs;  ///< The layer's, for its residual.
};

struct NodeInputs {
  virtual ~NodeInputs() = default;

  virtual Variable features(Graph& graph, DType dtype, int64_t width) const = 0;
  virtual AttendedNodes attend(const GraphAttentionCall& call) const = 0;
};

/// Makes a sample of a graph the inputs: "features" [nodes 0, width], and for each layer L the `Neighbors` "begins L"
/// and "ends L" [nodes L+1], and "sources L" [edges L].
const NodeInputs& sampled_nodes();

/// An input or a symbol of one layer, such as "edges 0".
std::string of_layer(std::string_view name, int64_t layer);

}  // namespace weft
