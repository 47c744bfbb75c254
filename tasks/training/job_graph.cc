// An example is one node and its label. Only once a batch is whole are the neighbours of its nodes drawn.
#include "weft/tasks/training/job_graph.h"

#include <algorithm>

#include "weft/formats/checksum.h"
#include "weft/formats/graph_files.h"
#include "weft/formats/npy.h"
#include "weft/memory/pin.h"
#include "weft/runtime/require.h"
#include "weft/tasks/loaded_model.h"
#include "weft/tasks/nodes/feeder.h"
#include "weft/tasks/training/trainee.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t max_classes = 100'000;

const std::vector<std::string> training_names = {"train_mask", "train_idx", "idx_train", "train"};
const std::vector<std::string> evaluation_names = {"val_mask", "valid_mask", "val_idx", "valid_idx",
                                                   "idx_val",  "val",        "valid"};

const fs::path& features_path(const TrainingJob& job) { return job.features.empty() ? job.graph : job.features; }

Tensor read_features(const TrainingJob& job, const JobObserver& observer) {
  observer.on_activity(fmt::format("reading {}", job.graph));
  return read_node_features(features_path(job), job.model_options.threads);
}

/// The nodes of a mask or a list, with their labels from an array.
class ArrayExamples : public Examples {
 public:
  ArrayExamples(fs::path path, std::vector<int32_t> nodes, std::vector<int32_t> labels)
      : path_(std::move(path)), nodes_(std::move(nodes)), labels_(std::move(labels)) {}

  int64_t size() const override { return std::ssize(nodes_); }
  std::optional<TrainingExample> at(int64_t index) const override {
    const int32_t node = nodes_[index];
    if (labels_[node] < 0) return std::nullopt;
    return TrainingExample{.input = {.ids = std::vector{node}}, .label = labels_[node]};
  }
  std::string place(int64_t index) const override { return fmt::format("node {} of {}", nodes_[index], path_); }

 private:
  fs::path path_;
  std::vector<int32_t> nodes_, labels_;
};

class SampledExamples : public Examples {
 public:
  SampledExamples(std::unique_ptr<Examples> labelled, NeighborSampler sampler, int64_t nodes)
      : labelled_(std::move(labelled)), sampler_(std::move(sampler)), nodes_(nodes) {}

  int64_t size() const override { return labelled_->size(); }
  std::optional<TrainingExample> at(int64_t index) const override {
    std::optional<TrainingExample> example = labelled_->at(index);
    if (example && example->input.ids)
      if (const int32_t node = example->input.ids->front(); node < 0 || node >= nodes_)
        fail("{}: node {} is not among the graph's, 0 to {}", place(index), node, nodes_ - 1);
    return example;
  }
  std::string place(int64_t index) const override { return labelled_->place(index); }
  void complete(Batch& batch, uint64_t seed) const override { batch.subgraph = sampler_.sample(batch.ids, seed); }

 private:
  std::unique_ptr<Examples> labelled_;
  NeighborSampler sampler_;
  int64_t nodes_;
};

}  // namespace

void require_graph_keys(const TrainingJob& job) {
  if (job.training.task != Task::node_classification)
    return require(job.graph.empty() && job.features.empty() && job.node_labels.empty() && job.fanouts.empty() &&
                       job.eval_fanouts.empty() && !job.undirected && !job.pin_features,
                   "graph, features, node_labels, fanouts and the like are for the task node-classification");
  require(!job.graph.empty(), "graph is not set");
  require(!job.features.empty() || may_hold_several_arrays(job.graph), "features is not set");
  require(!job.batch_tokens, "nodes are batched by batch_size, not batch_tokens");
  const bool are_arrays = is_array_file(job.train_data.path);
  require(job.eval_data.path.empty() || is_array_file(job.eval_data.path) == are_arrays,
          "train_data and eval_data must both be arrays, or both be tables of nodes and labels");
  require(are_arrays || job.node_labels.empty(), "node_labels is for splits that are arrays; a table has its own");
  require(!are_arrays || !job.node_labels.empty() || may_hold_several_arrays(features_path(job)),
          "node_labels is not set");
}

JobGraph::JobGraph(const TrainingJob& job, const JobObserver& observer)
    : job_(job),
      features_(read_features(job, observer)),
      graph_(read_graph(job.graph, features_.shape[0], job.undirected, job.model_options.threads)) {
  if (is_array_file(job.train_data.path)) {
    const fs::path& path = job.node_labels.empty() ? features_path(job) : job.node_labels;
    labels_ = read_node_labels(path, graph_.nodes(), job.model_options.threads);
    require(classes() > 1 && classes() <= max_classes, "{}: the labels must number 2 to {} classes from 0, not {}",
            path, max_classes, classes());
  }
  const uint32_t of_edges = checksum_of(graph_.sources(), checksum_of(std::as_bytes(graph_.offsets())));
  recipe_ = {{"graph", fmt::format("{} edges, {:08x}", graph_.edges(), of_edges)},
             {"features", fmt::format("{}, {:08x}", features_.shape, checksum_of(features_))},
             {"fanouts", fmt::to_string(fmt::join(job.fanouts, ", "))}};
}

int64_t JobGraph::classes() const { return labels_.empty() ? 0 : int64_t{std::ranges::max(labels_)} + 1; }

void JobGraph::place_features(const Model& model) {
  const Context& context = model.context();
  within(features_path(job_).native(), [&] { validate_features(features_, model.facts(), context.device()); });
  if (!context.device().is_cuda()) return;
  if (const DType dtype = training_dtype(*model.loaded()); dtype != f32) {
    const Tensor narrow(dtype, features_.shape);
    convert(features_, narrow, &context.pool());
    features_ = narrow;
  }
  const std::lock_guard lock(context);
  const bool stays = job_.pin_features.value_or(features_.bytes() > model.loaded()->executor().available_bytes() / 4);
  if (stays) context.log(LogLevel::info, "the features stay in pinned host memory");
  features_ = stays ? pin(features_, context) : features_.to(context.device());
}

std::unique_ptr<Examples> JobGraph::examples(const DataSource& source, std::unique_ptr<Examples> records,
                                             const Model& model) const {
  const bool evaluates = &source == &job_.eval_data;
  if (!records) {
    std::vector<int32_t> nodes = read_node_split(
        source.path, graph_.nodes(), evaluates ? evaluation_names : training_names, job_.model_options.threads);
    records = std::make_unique<ArrayExamples>(source.path, std::move(nodes), labels_);
  }
  const size_t layers = model.facts().graph.value_or(GraphSize()).layers;
  const bool has_own = evaluates && !job_.eval_fanouts.empty();
  std::vector<int> fanouts = has_own ? job_.eval_fanouts : job_.fanouts;
  if (fanouts.empty()) fanouts.assign(layers, NeighborSampler::all);
  require(fanouts.size() == layers, "{} has {} counts, but the model has {} layers",
          has_own ? "eval_fanouts" : "fanouts", fanouts.size(), layers);
  return std::make_unique<SampledExamples>(
      std::move(records), NeighborSampler(graph_, features_, std::move(fanouts), job_.model_options.threads),
      graph_.nodes());
}

}  // namespace weft
