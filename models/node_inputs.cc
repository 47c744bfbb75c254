// The inputs of a sampled graph.
#include "weft/models/node_inputs.h"

#include "weft/runtime/require.h"

namespace weft {
namespace {

struct SampledNodes : NodeInputs {
  Variable features(Graph& graph, DType dtype, int64_t width) const override {
    return graph.input("features", dtype, {symbol(of_layer("nodes", 0)), width});
  }

  AttendedNodes attend(const GraphAttentionCall& call) const override {
    require(call.inputs.shape()[0] == symbol(of_layer("nodes", call.layer)),
            "graph_attention must read what the one before it gives, and cannot stand beside it");
    const Dim targets = symbol(of_layer("nodes", call.layer + 1)), edges = symbol(of_layer("edges", call.layer));
    const auto input = [&](std::string_view name, const Dim& count) {
      return call.inputs.graph().input(of_layer(name, call.layer), i32, {count});
    };
    const Neighbors neighbors{input("begins", targets), input("ends", targets), input("sources", edges)};
    return {graph_attention(call.values, call.scores, neighbors, call.options), leading_rows(call.inputs, targets)};
  }
};

}  // namespace

const NodeInputs& sampled_nodes() {
  static const SampledNodes inputs;
  return inputs;
}

std::string of_layer(std::string_view name, int64_t layer) { return fmt::format("{} {}", name, layer); }

}  // namespace weft
