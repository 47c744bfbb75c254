// Every tiny checkpoint against transformers, on each device, in each type, with and without rewrites.
#include <gmock/gmock.h>

#include "tests/models/forward.h"
#include "tests/support/devices.h"

namespace weft::testing {
namespace {

class TinyCheckpoints : public OnEachDevice {
 protected:
  void expect_all_match(DType dtype) const {
    int count = 0;
    for (const auto& folder : std::filesystem::directory_iterator(tiny_models)) {
      const std::string name = folder.path().filename();
      const Network network = tiny_network(name);
      const Tensors batch = expectations(name);
      const double tolerance = dtype == f32 ? 1e-4 : 1.5 * batch.at("error_" + to_string(dtype)).values<float>()[0];
      for (const bool rewrites : {true, false}) {
        for (const ArenaMode arena : {ArenaMode::poisoned, ArenaMode::separate}) {
          const auto output = forward(network, batch, {device(), dtype, {.rewrites = rewrites, .arena = arena}});
          EXPECT_LE(relative_error(output, batch.at("output").values<float>()), tolerance)
              << name << (rewrites ? "" : ", no rewrites")
              << (arena == ArenaMode::separate ? ", separate buffers" : "");
        }
      }
      ++count;
    }
    EXPECT_GE(count, 30);
  }
};

TEST_P(TinyCheckpoints, MatchTransformersInF32) { expect_all_match(f32); }
TEST_P(TinyCheckpoints, AreNearlyAsExactAsPyTorchInF16) { expect_all_match(f16); }
TEST_P(TinyCheckpoints, AreNearlyAsExactAsPyTorchInBf16) { expect_all_match(bf16); }

TEST_P(TinyCheckpoints, AbsentTypeIdsAreZeros) {
  const Network network = tiny_network("bert");
  Tensors batch = expectations("bert");
  batch["type_ids"] = Tensor::from(std::vector<int32_t>(batch.at("ids").elements()));
  const auto with_zeros = forward(network, batch, {device()});
  batch.erase("type_ids");
  EXPECT_LE(relative_error(forward(network, batch, {device()}), with_zeros), 1e-6);
}

TEST_P(TinyCheckpoints, ShareAGraphUnderScopesOfTheirOwn) {
  const std::vector<std::string> names = {"marian", "bart"};
  const Tensors batch = expectations("bart");
  Graph graph;
  Weights weights;
  for (const std::string& name : names) {
    const Network network = tiny_network(name);
    const NetworkInputs inputs = declare_inputs(graph, network.facts());
    graph.output(name, graph.scoped(name, [&] { return network.build(graph, f32, inputs).logits; }));
    const Weights own = network.weights(name);
    for (const auto& [path, values] : own.values()) weights.add(path, values);
  }
  const auto outputs = compile(graph, Context(device()), weights).run(feeds(graph, {}, batch));
  for (const std::string& name : names)
    EXPECT_LE(relative_error(outputs.at(name).values<float>(), forward(tiny_network(name), batch)), 1e-5) << name;
}

WEFT_ON_EACH_DEVICE(TinyCheckpoints);

TEST(Facts, DescribeAClassifier) {
  const Facts facts = tiny_network("xlm-roberta-sequence").facts();
  EXPECT_EQ(facts.model_type, "xlm-roberta");
  EXPECT_EQ(facts.structure, Structure::encoder);
  EXPECT_EQ(facts.head, Head::sequence_classifier);
  EXPECT_THAT(facts.labels, ::testing::ElementsAre("negative", "neutral", "positive"));
  EXPECT_EQ(facts.width, 32);
  EXPECT_EQ(facts.vocabulary_size, 211);
  EXPECT_EQ(facts.type_count, 2);
  EXPECT_EQ(facts.max_positions, 64);  // Of a table of 66.
  EXPECT_FALSE(facts.needs_bf16_range);
}

TEST(Facts, DescribeGenerators) {
  const Facts llama = tiny_network("llama").facts(), t5 = tiny_network("t5").facts(),
              fsmt = tiny_network("fsmt").facts();
  EXPECT_EQ(llama.structure, Structure::decoder);
  EXPECT_EQ(llama.max_positions, 128);
  EXPECT_TRUE(llama.needs_bf16_range);
  EXPECT_EQ(t5.structure, Structure::encoder_decoder);
  EXPECT_EQ(t5.max_positions, std::nullopt);
  EXPECT_TRUE(t5.needs_bf16_range);
  EXPECT_EQ(fsmt.vocabulary_size, 223);
  EXPECT_EQ(fsmt.target_vocabulary_size, 211);
  EXPECT_EQ(fsmt.max_target_positions, 64);
  EXPECT_EQ(tiny_network("t5-encoder").facts().structure, Structure::encoder);
  EXPECT_EQ(tiny_network("bart-sequence").facts().closing_id, 2);
}

TEST(AttentionHook, IsCalledForEachLayerInAScopeOfItsOwn) {
  const Network network = tiny_network("bart");
  Graph graph;
  NetworkInputs inputs = declare_inputs(graph, network.facts());
  std::map<std::string, AttentionKind> calls;
  inputs.attend = [&](const AttentionCall& call) {
    EXPECT_TRUE(calls.emplace(graph.path(), call.kind).second);
    return call.queries;
  };
  // As in a step of decoding.
  inputs.target.positions = std::exchange(inputs.target.sequences, {}).positions;
  network.build(graph, f16, inputs);
  EXPECT_EQ(calls.size(), 5);
  EXPECT_EQ(calls.at("encoder.layers.0.self_attn.heads"), AttentionKind::encoder);
  EXPECT_EQ(calls.at("decoder.layers.1.self_attn.heads"), AttentionKind::decoder);
  EXPECT_EQ(calls.at("decoder.layers.1.encoder_attn.heads"), AttentionKind::cross);
}

}  // namespace
}  // namespace weft::testing
