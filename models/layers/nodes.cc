// Layers whose rows are the nodes of a graph.
#include "weft/models/layers/layers.h"
#include "weft/models/name_map.h"
#include "weft/models/node_inputs.h"
#include "weft/ops/ops.h"

namespace weft {
namespace {

constexpr int64_t max_heads = 1024;

enum class Residual { none, linear, identity };

Variable node_features(const LayerCall& call) {
  Assembly& assembly = call.assembly;
  require(!call.x && !assembly.found.facts.graph, "node_features must be the first layer");
  require(assembly.inputs.nodes, "the model reads the nodes of a graph, and no text or image");
  assembly.found.facts.graph = {.features = call.size("size")};
  return assembly.inputs.nodes->features(assembly.graph, assembly.dtype, call.size("size"));
}

int64_t head_count(const LayerCall& call) {
  const int64_t heads = call.size("heads", 1);
  require(heads <= max_heads, "{}: at most {} heads, not {}", call.step.layer, max_heads, heads);
  return heads;
}

Variable mean_of_heads(Variable x, int64_t heads) {
  require(x.width() % heads == 0, "a width of {} cannot be cut into {} heads", x.width(), heads);
  Variable total;
  for (const Variable head : split(x, -1, std::vector(heads, x.width() / heads))) total = total ? total + head : head;
  return heads == 1 ? x : scale(total, 1.0f / static_cast<float>(heads));
}

/// PyTorch Geometric's GATConv, under its names.
Variable graph_attention_layer(const LayerCall& call) {
  Assembly& assembly = call.assembly;
  std::optional<GraphSize>& found = assembly.found.facts.graph;
  if (!found) fail("graph_attention needs a stack that starts with `node_features`");
  const int64_t in = call.input().width(), heads = head_count(call), size = call.size("size");
  const auto matrix = [&](const char* name, int64_t rows, const std::string& tied_to = "") {
    return assembly.parameter({name, {rows, in}, call.initializer({rows, in}), tied_to});
  };
  const auto vector = [&](const char* name) {
    return reshape(assembly.parameter({name, {1, heads, size}, call.initializer({heads, size})}), {heads, size});
  };

  // A layer that was made for two kinds of nodes projects its targets by a matrix of their own.
  const Variable weight = matrix("lin.weight", heads * size);
  const Variable target_weight = matrix("lin_dst.weight", heads * size, join_names(assembly.path(), "lin.weight"));
  const Variable values = linear(call.x, weight), of_source = vector("att_src"), of_target = vector("att_dst");
  const Variable scores =
      target_weight == weight
          ? head_scores(values, {of_source, of_target})
          : concat({head_scores(values, {of_source}), head_scores(linear(call.x, target_weight), {of_target})}, -1);

  const GraphAttentionOptions options{static_cast<float>(call.get<double>("negative_slope", 0.2)),
                                      call.get("self_loops", true), assembly.inputs.dropout_rate(call.rate("dropout"))};
  const AttendedNodes attended = assembly.inputs.nodes->attend({found->layers++, call.x, values, scores, options});
  Variable x = call.get("concat", true) ? attended.values : mean_of_heads(attended.values, heads);

  const auto residual = call.choice<Residual>(
      "residual", {{"none", Residual::none}, {"linear", Residual::linear}, {"identity", Residual::identity}});
  if (residual == Residual::identity && in == x.width())
    x = x + attended.inputs;
  else if (residual != Residual::none)
    x = x + linear(attended.inputs, matrix("res.weight", x.width()));
  const Variable bias = call.bias(x.width());
  return bias ? x + bias : x;
}

Variable average_heads(const LayerCall& call) { return mean_of_heads(call.input(), head_count(call)); }

}  // namespace

std::vector<LayerType> node_layers() {
  return {{"node_features", node_features, {"size"}},
          {"graph_attention",
           graph_attention_layer,
           {"name", "size", "heads", "concat", "negative_slope", "self_loops", "dropout", "residual", "bias", "init"}},
          {"average_heads", average_heads, {"heads"}}};
}

}  // namespace weft
