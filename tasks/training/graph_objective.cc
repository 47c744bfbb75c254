// A caller's graph as an objective.
#include <algorithm>

#include "weft/ops/ops.h"
#include "weft/runtime/require.h"
#include "weft/tasks/training/objective.h"

namespace weft {
namespace {

constexpr const char* weight_input = "loss weight";

class GraphObjective : public Objective {
 public:
  explicit GraphObjective(const Graph& graph) : graph_(graph) {
    const Variable loss = output_named(graph_, "loss");
    require(loss.shape().empty() && is_float(loss.dtype()), "the loss must be one float, not {}", loss.type());
    for (const Variable input : graph_.variables(Role::input))
      if (input.name() != random_key_input) inputs_.push_back(input.name());
    graph_.output(std::string(loss_output), cast(loss, f32) * graph_.input(weight_input, f32, {}));
  }

  Graph graph(const Variant&) const override { return graph_; }

  Variant check(const Batch& batch, bool) const override {
    require(batch.ids.empty() && batch.labels.empty() && batch.pixels.shape.empty(),
            "a graph reads only the batch's `tensors`");
    for (const auto& [name, values] : batch.tensors)
      require(std::ranges::count(inputs_, name), "the graph has no input named '{}'", name);
    return {};
  }

  void feed(const Batch& batch, float weight, std::vector<Feed>& feeds) override {
    weight_ = weight;
    feeds.push_back({weight_input, {&weight_, f32}});
    for (const auto& [name, values] : batch.tensors) feeds.push_back({name, values});
  }

 private:
  Graph graph_;
  std::vector<std::string> inputs_;
  float weight_ = 0;
};

}  // namespace

std::unique_ptr<Objective> graph_objective(const Graph& graph) { return std::make_unique<GraphObjective>(graph); }

Variable output_named(const Graph& graph, std::string_view name) {
  const auto found = std::ranges::find(graph.outputs(), name, &Output::name);
  require(found != graph.outputs().end(), "the graph has no output named '{}'", name);
  return found->variable;
}

}  // namespace weft
