// Graph networks, against what tests/reference/graphs.py has recorded of PyTorch Geometric and DGL.
#include <fstream>
#include <numeric>
#include <set>
#include <thread>

#include "tests/tasks/training_runs.h"

namespace weft::testing {
namespace {

std::string data(const std::string& name) { return "tests/data/graphs/" + name; }

class Graphs : public TrainingTest {
 protected:
  static constexpr int32_t nodes = 60;

  /// All nodes with all their neighbours. The even ones have labels.
  Batch whole_graph(const Model& model, const Tensor& table) const {
    std::vector<int32_t> all(nodes), labels = read_node_labels(data("small.npz"), nodes);
    std::iota(all.begin(), all.end(), 0);
    for (int32_t node = 1; node < nodes; node += 2) labels[node] = ignored_label;
    const NeighborSampler sampler(graph, table, std::vector(model.facts().graph->layers, NeighborSampler::all), 1);
    return {.subgraph = sampler.sample(all, 0), .labels = labels};
  }

  Tensor logits(const Model& model, int64_t batch_nodes = 0) const {
    return model.classify_nodes(graph, features, {ScoreFunction::none, batch_nodes});
  }

  TrainingJob planted_job(const std::string& output) const {
    ModelOptions options{.device = device(), .threads = 2, .random_weights = true};
    options.config = {{"hidden_channels", "16"}, {"num_layers", "2"}, {"heads", "2"}, {"dropout", "0.1"}};
    TrainingJob job{.model = "gat", .model_options = options};
    job.training = {.task = Task::node_classification,
                    .learning_rate = 0.02,
                    .lr_scheduler_type = Schedule::constant,
                    .max_steps = 60,
                    .max_grad_norm = 0};
    job.graph = job.train_data.path = job.eval_data.path = data("planted.npz");
    job.batch_size = 1000;
    job.output_dir = path(output);
    return job;
  }

  const Tensor features = read_node_features(data("small.npz"));
  const Adjacency graph = read_graph(data("small.npz"), nodes);
};

TEST_P(Graphs, OutputsAndGradientsMatchPyTorchGeometricAndDgl) {
  for (const std::string name : {"pyg", "two-kinds", "dgl"}) {
    SCOPED_TRACE(name);
    const Tensors expected = read_safetensors(data(name + "/expected.safetensors"));
    const Model model = open(data(name));
    expect_close({{"logits", logits(model)}}, expected, 2e-6f);

    Trainer trainer(model);
    expect_close(trainer.forward(whole_graph(model, features)), expected, 2e-6f);
    trainer.backward();
    EXPECT_EQ(trainer.gradients().size() + 2, expected.size());
    expect_close(trainer.gradients(), expected, 1e-5f);
  }
}

TEST_P(Graphs, LayerByLayerTwiceWithLayersOfDifferentWidthsEqualsTheWholeGraph) {
  ModelOptions options = here();
  options.random_weights = true;
  const Model model = Model::load(scratch.write("widths.yaml", R"(
model:
  - node_features: 7
  - graph_attention: {name: a, heads: 3, size: 44, residual: linear}
  - layer_norm: norm
  - graph_attention: {name: b, heads: 2, size: 3, self_loops: false}
  - linear: {name: wider, size: 64}
  - activation: elu
  - graph_attention: {name: c, heads: 2, size: 32, residual: identity}
heads: {Classifier: {node_classifier: [linear: {name: out, size: 5}]}}
)"),
                                  options);
  const Tensors whole = Trainer(model).forward(whole_graph(model, features));
  for (const int64_t batch_nodes : {0, 1, 17}) {
    const Tensors first{{"logits", logits(model, batch_nodes)}};
    expect_close(first, whole, 2e-6f);
    EXPECT_TRUE(same_bits(first, {{"logits", logits(model, batch_nodes)}}));
  }
}

TEST_P(Graphs, FeaturesMayBeOnTheHostPinnedOrOnTheDevice) {
  const Model model = open(data("pyg"));
  const Device place = model.context().device();
  const Tensors expected{{"logits", logits(model)}};
  for (const Tensor& table : {pin(Tensor::copy_of(features, f32), model.context()), features.to(place)}) {
    const Tensor found = model.classify_nodes(graph.to(place), table, {ScoreFunction::none});
    EXPECT_EQ(found.device, place);
    EXPECT_TRUE(same_bits({{"logits", found}}, expected));
    expect_close({{"logits", Trainer(model).forward(whole_graph(model, table)).at("logits")}}, expected, 2e-6f);
  }
}

TEST_P(Graphs, TablesThatPassTheMemoryLimitStayOnTheHost) {
  const Tensor many = read_node_features(data("planted.npz"));
  const Adjacency planted = read_graph(data("planted.npz"), 1000);
  ModelOptions options = here();
  options.random_weights = true;
  options.config = {{"in_channels", "8"}, {"hidden_channels", "128"}, {"heads", "2"}, {"residual", "true"}};
  const Tensors expected{{"scores", Model::load("gat", options).classify_nodes(planted, many)}};
  options.memory_limit = 1 << 20;
  expect_close({{"scores", Model::load("gat", options).classify_nodes(planted, many)}}, expected, 2e-6f);
}

TEST_P(Graphs, NarrowTypesStayCloseAndThreadsShareAModel) {
  const Tensors expected = read_safetensors(data("pyg/expected.safetensors"));
  expect_close({{"logits", logits(open(data("pyg"), bf16))}}, expected, 3e-2f);
  const Model model = open(data("pyg"), f16);
  std::vector<std::jthread> threads;
  for (int i = 1; i <= 4; ++i)
    threads.emplace_back([&, i] { expect_close({{"logits", logits(model, 9 * i)}}, expected, 4e-3f); });
}

TEST_P(Graphs, LearnsPlantedCommunitiesAsWellAsPyTorchGeometric) {
  const auto peers = read_json(data("planted.json")).at("accuracies").get<std::vector<double>>();
  constexpr int runs = 3;
  double mean = 0;
  for (int run = 0; run < runs; ++run) {
    TrainingJob job = planted_job(std::to_string(run));
    job.training.seed = run;
    job.fanouts = {8, 8};
    job.eval_fanouts = {-1, -1};
    train(job, {.on_log = [&](const StepLog& log) { mean += log.evaluation ? *log.evaluation->accuracy / runs : 0; }});
  }
  RecordProperty("accuracy", std::to_string(mean));
  EXPECT_GE(mean, std::ranges::min(peers));
}

TEST_P(Graphs, AResumedJobEndsWithTheSameBits) {
  const auto job_for = [&](const std::string& output, int64_t steps) {
    TrainingJob job = planted_job(output);
    job.training.max_steps = steps;
    job.batch_size = 100;
    job.fanouts = {3, 2};
    return job;
  };
  train(job_for("whole", 10));
  train(job_for("parts", 5));
  TrainingJob rest = job_for("parts", 10);
  rest.resume = true;
  rest.pin_features = true;
  rest.fanouts = {3, 3};
  EXPECT_THAT([&] { train(rest); }, fails_with("fanouts has changed"));
  rest.fanouts = {3, 2};
  train(rest);
  EXPECT_TRUE(same_bits(open(path("whole")).parameters(), open(path("parts")).parameters()));
}

TEST_P(Graphs, WhatDoesNotFitIsRefused) {
  const Model model = open(data("pyg"));
  EXPECT_THAT([&] { model.classify_nodes(graph, features.slice(1, 0, 6)); }, fails_with("[60, 6]", "reads 7"));
  EXPECT_THAT([&] { model.classify_nodes(graph, features.slice(0, 0, 59)); }, fails_with("59 nodes"));
  EXPECT_THAT([&] { model.classify({"a text"}); }, fails_with("reads a graph"));
  EXPECT_THAT([&] { Trainer(model).step(Batch{.labels = {1}}); }, fails_with("subgraph"));
  EXPECT_THAT([&] { Trainer(model).step(whole_graph(open(data("two-kinds")), features)); }, fails_with("2 layers"));
}

TEST_P(Graphs, ScoresThatAreNotFiniteAreAnErrorWhereverTheyStay) {
  const Tensor spoiled = Tensor::copy_of(features, f32);
  spoiled.span<float>().back() = NAN;
  for (const DType dtype : {f32, f16}) {
    const Model model = open(data("pyg"), dtype);
    for (const Tensor& table : {spoiled, spoiled.to(model.context().device())})
      EXPECT_THAT([&] { model.classify_nodes(graph, table, {.batch_nodes = 17}); }, fails_with("not finite"));
    EXPECT_EQ(model.classify_nodes(graph, features.to(model.context().device())).rows(), nodes);
  }
}

TEST_P(Graphs, OptionsThatLeaveNoTraceInTheWeightsAreRefused) {
  std::filesystem::copy(data("pyg"), path("other"));
  const Json stored = read_json(path("other/config.json"));
  const Json options = {{"norm", "pair_norm"}, {"act_kwargs", {{"alpha", 2}}}, {"flow", "target_to_source"}};
  for (const auto& option : options.items()) {
    Json config = stored;
    config[option.key()] = option.value();
    std::ofstream(path("other/config.json")) << config;
    EXPECT_THAT([&] { open(path("other")); }, fails_with(option.key(), "is implemented"));
  }
}

WEFT_ON_EACH_DEVICE(Graphs);

TEST(NeighborSampler, DrawsDifferentNeighboursEvenlyWhateverTheBatchAndTheThreads) {
  constexpr int32_t nodes = 1000, fanout = 4, rounds = 300;
  const Adjacency graph = read_graph(data("planted.npz"), nodes);
  const Tensor features(f32, {nodes, 1});
  const NeighborSampler alone(graph, features, {2, fanout}, 1), together(graph, features, {2, fanout}, 3);
  const auto neighbours = [&](int32_t node) {
    const int32_t* sources = graph.sources().span<int32_t>().data();
    return std::set(sources + graph.offsets()[node], sources + graph.offsets()[node + 1]);
  };
  const auto drawn = [](const Subgraph& sample, int layer, int32_t target) {
    std::set<int32_t> found;
    const auto& [offsets, sources] = sample.layers[layer];
    for (int32_t edge = offsets[target]; edge < offsets[target + 1]; ++edge) found.insert(sample.nodes[sources[edge]]);
    return found;
  };

  std::vector<int32_t> batch(600);
  std::iota(batch.rbegin(), batch.rend(), 0);
  const auto sample = together.sample(batch, 5);
  EXPECT_EQ(sample->layers[0].sources, alone.sample(batch, 5)->layers[0].sources);
  EXPECT_EQ(std::set(sample->nodes.begin(), sample->nodes.end()).size(), sample->nodes.size());
  EXPECT_EQ(drawn(*sample, 1, 9), drawn(*alone.sample(std::array{batch[9]}, 5), 1, 0));
  for (const int layer : {0, 1})
    for (int32_t target = 0; target < sample->layers[layer].targets(); ++target) {
      const std::set<int32_t> all = neighbours(sample->nodes[target]), some = drawn(*sample, layer, target);
      EXPECT_EQ(some.size(), std::min<size_t>(all.size(), layer ? fanout : 2));
      EXPECT_TRUE(std::ranges::includes(all, some));
    }

  std::map<int32_t, int> counts;
  for (int seed = 0; seed < rounds; ++seed)
    for (const int32_t node : drawn(*alone.sample(std::array{0}, seed), 1, 0)) ++counts[node];
  ASSERT_GT(neighbours(0).size(), fanout);
  const double share = 1.0 * fanout / neighbours(0).size();
  for (const int32_t node : neighbours(0))
    EXPECT_NEAR(counts[node], rounds * share, 4 * std::sqrt(rounds * share * (1 - share)));
  EXPECT_THAT([&] { alone.sample(std::array{nodes}, 0); }, fails_with("node 1000"));
}

}  // namespace
}  // namespace weft::testing
