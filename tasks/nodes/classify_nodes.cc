// Labels for the nodes of a graph.
#include "weft/tasks/nodes/classify_nodes.h"

#include "weft/ops/compile.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/tasks/loaded_model.h"
#include "weft/tasks/nodes/feeder.h"

namespace weft {

Tensor Model::classify_nodes(const Adjacency& graph, const Tensor& features, const NodeOptions& options) const try {
  LoadedModel& model = *loaded();
  const std::shared_lock version(model.weights_mutex);
  require(facts().head == Head::node_classifier, "{} does not classify the nodes of a graph: it is a {}", model.name(),
          facts().architecture);
  require(options.batch_nodes >= 0, "batch_nodes must not be negative");
  const Device device = context().device(), of_graph = graph.sources().device;
  require(!of_graph.is_cuda() || of_graph == device, "the graph is on {}, but the model is on {}", of_graph, device);
  validate_features(features, facts(), device);
  require(features.shape[0] == graph.nodes(), "there are features for {} nodes, but the graph has {}",
          features.shape[0], graph.nodes());

  const ScoreFunction function = options.function_to_apply ? *options.function_to_apply : model.score_function();
  return model.layerwise().run(graph, features, function, options.batch_nodes);
} catch (...) {
  rethrow_translated();
}

PlanSummary summarize_nodes(LoadedModel& model, int64_t nodes, int64_t degree) {
  Graph graph;
  const NetworkOutputs outputs = model.network().build(graph, model.dtype(), {.nodes = &sampled_nodes()});
  graph.output("logits", outputs.logits ? outputs.logits : outputs.hidden);
  SymbolValues sizes;
  for (int64_t layer = 0; layer <= model.facts().graph.value_or(GraphSize()).layers; ++layer)
    sizes.insert({{of_layer("nodes", layer), nodes}, {of_layer("edges", layer), nodes * degree}});
  const std::shared_ptr<Executor> borrowed(std::shared_ptr<void>(), &model.executor());
  return compile(graph, borrowed).summarize(sizes);
}

}  // namespace weft
