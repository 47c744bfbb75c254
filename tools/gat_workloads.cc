// A graph attention network on a random graph of Reddit's size.
#include <deque>
#include <future>

#include "weft/runtime/split_mix.h"
#include "weft/tools/timing.h"
#include "weft/tools/workloads.h"

namespace weft::tools {
namespace {

constexpr int64_t nodes = 232'965, degree = 492, feature_count = 602, classes = 41;
constexpr int64_t batch_size = 2000;

/// Element i is `value` of 32 random bits.
template <class T, class Value>
Tensor random_tensor(const Shape& shape, uint64_t seed, ThreadPool& pool, const Value& value) {
  Tensor tensor(dtype_of<T>(), shape);
  const std::span<T> elements = tensor.span<T>();
  pool.for_ranges(tensor.elements(), 1 << 18, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) elements[i] = value(split_mix(seed, i) >> 32);
  });
  return tensor;
}

Adjacency random_graph(ThreadPool& pool) {
  std::vector<int32_t> offsets(nodes + 1);
  for (int32_t node = 0; node <= nodes; ++node) offsets[node] = node * degree;
  const auto any_node = [](uint64_t bits) { return bits * nodes >> 32; };
  return {std::move(offsets), random_tensor<int32_t>({nodes * degree}, 1, pool, any_node)};
}

Tensor random_features(ThreadPool& pool) {
  return random_tensor<float>({nodes, feature_count}, 2, pool, [](uint64_t bits) { return bits * 0x1p-31f - 1; });
}

/// Three layers of two heads, in float32 unless `options` ask for another type.
Model load_gat(ModelOptions options, const std::map<std::string, std::string>& more) {
  options.random_weights = true;
  options.dtype = options.dtype.value_or(f32);
  options.config = {
      {"in_channels", std::to_string(feature_count)}, {"hidden_channels", "256"}, {"num_layers", "3"}, {"heads", "2"},
      {"num_labels", std::to_string(classes)},        {"add_self_loops", "false"}};
  options.config.insert(more.begin(), more.end());
  return Model::load("gat", options);
}

}  // namespace

Measurement measure_gat(const ModelOptions& options, double seconds) {
  const Model model = load_gat(options, {});
  const Context& context = model.context();
  const Adjacency graph = random_graph(context.pool()).to(context.device());
  const Tensor features = random_features(context.pool()).to(context.device());
  Measurement measured = time_calls(context, model.dtype(), seconds, [&] {
    model.classify_nodes(graph, features, {.function_to_apply = ScoreFunction::none});
  });
  measured.peak_bytes = model.memory().total();
  return measured;
}

Measurement measure_gat_training(const ModelOptions& options, double seconds) {
  const Model model = load_gat(
      options, {{"residual", "true"}, {"input_residual", "false"}, {"dropout", "0.5"}, {"negative_slope", "0.5"}});
  const Context& context = model.context();
  const NeighborSampler sampler(random_graph(context.pool()), random_features(context.pool()).to(context.device()),
                                {10, 25, 50}, options.threads);
  Trainer trainer(model, {.learning_rate = 1e-3});

  // As in a job, the next batches are drawn while the device works on this one.
  constexpr size_t batches_ahead = 3;
  RandomInputs random;
  std::deque<std::future<Batch>> ahead;
  const auto draw = [&](const std::vector<int32_t>& chosen, const std::vector<int32_t>& labels, uint64_t seed) {
    return Batch{.subgraph = sampler.sample(chosen, seed), .labels = labels};
  };
  Measurement measured = time_calls(context, trainer.dtype(), seconds, [&] {
    while (ahead.size() <= batches_ahead)
      ahead.push_back(std::async(std::launch::async, draw, random.ids(batch_size, nodes),
                                 random.ids(batch_size, classes), trainer.steps() + ahead.size()));
    const Batch batch = ahead.front().get();
    ahead.pop_front();
    trainer.queue({&batch, 1});
    if (trainer.queued() > 1) trainer.collect();
  });
  measured.milliseconds = measured.mean_milliseconds;  // Calls overlap, so only their mean is a step's time.
  measured.peak_bytes = trainer.memory().total();
  return measured;
}

}  // namespace weft::tools
