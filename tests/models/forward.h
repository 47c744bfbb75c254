// Runs a network on a batch in the layout that tests/reference/models.py writes.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/models/network.h"
#include "weft/ops/compile.h"
#include "weft/ops/ops.h"

namespace weft::testing {

inline const std::filesystem::path tiny_models = "tests/data/models";

inline Network tiny_network(const std::string& name, const NetworkOptions& options = {}) {
  return Network::load(Repository(tiny_models / name), options);
}

inline Tensors expectations(const std::string& name) {
  return read_safetensors(tiny_models / name / "expected.safetensors");
}

/// Declares the inputs of `network`, under the names that a batch has for them.
inline NetworkInputs declare_inputs(Graph& graph, const Facts& facts, bool with_types = true) {
  const Dim count = symbol("sequences");
  if (const auto& image = facts.image)
    return {.pixels = graph.input("pixels", f32, {count, image->channels, image->height, image->width})};
  const auto stream = [&](const std::string& prefix) {
    const Dim tokens = symbol(prefix + "tokens");
    return Stream{.ids = graph.input(prefix + "ids", i32, {tokens}),
                  .sequences = pack(graph.input(prefix + "lengths", i32, {count}), tokens)};
  };
  NetworkInputs inputs{stream("")};
  if (facts.type_count && with_types) inputs.source.type_ids = graph.input("type_ids", i32, {symbol("tokens")});
  if (facts.structure == Structure::encoder_decoder) inputs.target = stream("target_");
  return inputs;
}

/// The tensors of `batch` that `graph` reads, with the target that `facts` may ask to be made from the source.
inline Tensors feeds(const Graph& graph, const Facts& facts, Tensors batch) {
  if (facts.shifted_source_start && !batch.contains("target_ids")) {
    std::vector<int32_t> ids = batch.at("ids").values<int32_t>();
    auto start = ids.begin();
    for (const int32_t length : batch.at("lengths").values<int32_t>()) {
      std::shift_right(start, start + length, 1);
      *std::exchange(start, start + length) = *facts.shifted_source_start;
    }
    batch["target_ids"] = Tensor::from(ids);
    batch["target_lengths"] = batch.at("lengths");
  }
  Tensors inputs;
  for (const Variable input : graph.variables(Role::input)) inputs[input.name()] = batch.at(input.name());
  return inputs;
}

struct Run {
  std::string device = "cpu";
  DType dtype = f32;
  ExecutorOptions executor;
};

/// The logits, or else the hidden states.
inline std::vector<float> forward(const Network& network, const Tensors& batch, const Run& run = {}) {
  Graph graph;
  const NetworkOutputs outputs =
      network.build(graph, run.dtype, declare_inputs(graph, network.facts(), batch.contains("type_ids")));
  graph.output("output", cast(outputs.logits ? outputs.logits : outputs.hidden, f32));
  Program program = compile(graph, Context(run.device, {.threads = 1}), network.weights(), run.executor);
  return program.run(feeds(graph, network.facts(), batch)).at("output").values<float>();
}

/// The L2 distance over the L2 norm of `expected`. Infinite if the sizes differ.
inline double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double difference = 0, norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / norm);
}

}  // namespace weft::testing
