// Engine files: what they keep, and what is refused.
#include <random>

#include "tests/models/forward.h"
#include "tests/tasks/training_runs.h"
#include "weft/formats/mapped_file.h"
#include "weft/models/graph_json.h"

namespace weft::testing {
namespace {

/// Written once, by `save_engine` of `add_block` when the format was new. It is never made anew.
constexpr const char* version_1 = "tests/data/engines/version-1.weft";

/// The ResNetBlock of tests/reference/vision.py.
void add_block(Graph& graph) {
  const auto convolve = [&](const std::string& name, Variable x, int64_t filters, int64_t side, int64_t stride = 1) {
    return conv2d(x, graph.parameter(name + ".weight", f32, {filters, x.shape()[1].size, side, side}),
                  graph.parameter(name + ".bias", f32, {filters}), {.stride = stride, .padding = side / 2});
  };
  const auto activated = [&](const std::string& name, Variable x) {
    const Shape channels = {x.shape()[1].size};
    return graph.scoped(name, [&] {
      return silu(group_norm(x, 4, graph.parameter("weight", f32, channels), graph.parameter("bias", f32, channels)));
    });
  };
  const Variable x = graph.input("x", f32, {symbol("batch"), 8, 2 * symbol("h"), 2 * symbol("w")});
  const Variable shift =
      linear(silu(graph.input("time", f32, {symbol("batch"), 6})),
             graph.parameter("time_emb_proj.weight", f32, {16, 6}), graph.parameter("time_emb_proj.bias", f32, {16}));
  const Variable h = convolve("conv1", activated("norm1", x), 16, 3) + reshape(shift, {-1, 16, 1, 1});
  const Variable y = convolve("conv_shortcut", x, 16, 1) + convolve("conv2", activated("norm2", h), 16, 3);
  graph.output("y", convolve("down", y, 8, 3, 2));
}

class Engines : public TrainingTest {
 protected:
  const Tensors block = read_safetensors("tests/data/vision/block.safetensors");
  const Tensors block_inputs = {{"x", block.at("x")}, {"time", block.at("time")}};
};

TEST_P(Engines, AFileOfVersion1StillOpens) { expect_close(open(version_1).forward(block_inputs), block, 2e-5f); }

TEST_P(Engines, AResNetBlockKeepsItsResultsAndItsGradients) {
  Graph graph;
  add_block(graph);
  Weights weights;
  for (const auto& [name, values] : block) weights.add(name, values.to(Context(device()).device()));
  save_engine(path("block"), graph, weights);
  expect_close(Model::load(path("block"), {.device = "cpu"}).forward(block_inputs), block, 2e-5f);

  Engine engine(path("block"));
  std::vector<Variable> sources = engine.graph.variables(Role::input);
  std::ranges::copy(engine.graph.variables(Role::parameter), std::back_inserter(sources));
  const Variable y = engine.graph.outputs()[0].variable;
  for (int i = 0; const Variable gradient : gradients(sum(y * y), sources))
    engine.graph.output("gradient." + sources[i++].name(), gradient);
  const Tensors outputs = compile(engine.graph, Context(device()), engine.weights).run(block_inputs);
  EXPECT_EQ(outputs.size(), 1 + block.size() / 2);
  expect_close(outputs, block, 2e-5f);
}

TEST_P(Engines, HoldTheGraphsOfTransformers) {
  for (const char* name : {"bert-odd-masked", "roberta-token", "llama", "t5", "dinov2"}) {
    SCOPED_TRACE(name);
    const Network network = tiny_network(name);
    Graph graph;
    graph.output("output", network.build(graph, f32, declare_inputs(graph, network.facts())).logits);
    save_engine(path(name), graph, network.weights());
    const Tensors batch = expectations(name);
    expect_close(open(path(name)).forward(feeds(graph, network.facts(), batch)), batch, 1e-4f);
  }
}

TEST_P(Engines, HoldStateAndTheOtherOps) {
  Graph graph;
  const Variable x = graph.input("x", f32, {3, 2}), labels = graph.input("labels", i32, {3});
  const Variable earlier = graph.scoped("memory", [&] {
    const Variable state = graph.state("rows", f32, {4, 2}), read = gather(state, labels);
    scatter(state, graph.constant(Tensor::from(std::vector{1, 2, 3})), x);
    return read;
  });
  const Sequences sequences = pack_evenly(graph, 1, 3);
  graph.output("earlier", concat({earlier, softmax(unit_norm(x)), log_softmax(x, x)}, 1));
  graph.output("pooled", pool(x, sequences, Pooling::max) + pool(x, sequences, Pooling::mean_sqrt_length));
  graph.output("loss", cross_entropy(x, labels, log_probability(x, labels), 0.1f).loss + sum(cast(x, f16)));
  graph.output("constant", graph.constant(Tensor::from(std::vector{1.f, 2.f, 3.f, 4.f}, {2, 2}).transpose(0, 1)));
  save_engine(path("other"), graph);

  const Model model = open(path("other"));
  Program program = compile(graph, Context(device()));
  const Tensors inputs = {{"x", Tensor::from(std::vector{1.f, 2.f, 3.f, 5.f, -1.f, 0.f}, {3, 2})},
                          {"labels", Tensor::from(std::vector{1, 0, 1})}};
  for (int run = 0; run < 2; ++run) EXPECT_TRUE(same_bits(model.forward(inputs), program.run(inputs)));
}

WEFT_ON_EACH_DEVICE(Engines);

class EngineFiles : public ::testing::Test {
 protected:
  auto opening(std::string_view content) const {
    return [path = scratch.write("changed.weft", content)] { Model::load(path, {.device = "cpu"}); };
  }

  Scratch scratch;
  const std::string bytes{MappedFile(version_1).bytes()};
};

TEST_F(EngineFiles, ACutOrAChangedByteIsAnErrorThatNamesTheFile) {
  std::minstd_rand random(1);
  for (int trial = 0; trial < 200; ++trial) {
    // Most of what could be misread lies in the header.
    const size_t place = random() % (trial % 4 ? bytes.size() / 5 : bytes.size());
    std::string changed = bytes;
    changed[place] = static_cast<char>(changed[place] ^ 1 << random() % 8);
    EXPECT_THAT(opening(changed), fails_with("changed.weft")) << "byte " << place;
    EXPECT_THAT(opening(bytes.substr(0, place)), fails_with("changed.weft")) << place << " bytes";
  }
  EXPECT_THAT(opening(bytes.substr(0, bytes.size() - 1)), fails_with("cut short"));
  EXPECT_THAT(opening(bytes.substr(0, bytes.size() - 1) + '\1'), fails_with("corrupt"));
}

TEST_F(EngineFiles, ALaterVersionAndPlainTensorsAreRefused) {
  std::string later = bytes;
  later.replace(later.find(R"("version":"1")"), 13, R"("version":"2")");
  EXPECT_THAT(opening(later), fails_with("version \"2\"", "reads version 1"));
  EXPECT_THAT(opening(MappedFile("tests/data/vision/block.safetensors").bytes()), fails_with("no engine"));
}

TEST_F(EngineFiles, ADescriptionMeetsTheChecksOfAProgram) {
  Graph graph;
  const Variable x = graph.input("x", f32, {4, 6});
  graph.output("y", pool(slice(x, 1, 0, 2), pack_evenly(graph, 2, 2), Pooling::mean));
  Tensors none;
  const Json sound = describe_graph(graph, {}, none);
  const auto place_of = [&](const char* op) {
    return "/nodes/" + std::to_string(sound["nodes"][0]["op"] == op ? 0 : sound["nodes"][1]["op"] == op ? 1 : 2);
  };
  const auto building = [&](const std::string& place, const Json& value) {
    Json changed = sound;
    changed[Json::json_pointer(place)] = value;
    return [=] {
      Graph built;
      build_graph(changed, none, built);
    };
  };
  EXPECT_THAT(building(place_of("slice") + "/attributes/end", 7), fails_with("slice", "no part of axis"));
  EXPECT_THAT(building(place_of("slice") + "/attributes/end", 3), fails_with("outputs that are stored"));
  EXPECT_THAT(building(place_of("slice") + "/attributes/end", "2"), fails_with("'end'"));
  EXPECT_THAT(building(place_of("slice") + "/inputs/0", 99), fails_with("variable 99"));
  EXPECT_THAT(building(place_of("slice") + "/op", "warp"), fails_with("'warp' is unknown"));
  EXPECT_THAT(building(place_of("pool") + "/inputs/1", 0), fails_with("straight from `pack`"));
  EXPECT_THAT(building(place_of("slice") + "/attributes/axis", (int64_t{1} << 32) + 1), fails_with("'axis'"));
  EXPECT_THAT(building("/nodes", std::vector(20'001, 0)), fails_with("more than 20000 nodes"));
  EXPECT_THAT(building("/outputs", std::vector(1001, 0)), fails_with("more than 1000 outputs"));
  EXPECT_THAT(building("/sources/0/shape", std::vector(65, 1)), fails_with("65 dimensions"));
}

TEST_F(EngineFiles, ANodeThatLacksAnInputIsRefused) {
  Graph graph;
  const Variable x = graph.input("x", f32, {2, 4}), frequencies = graph.input("frequencies", f32, {2});
  const Sequences rows = pack_evenly(graph, 1, 2);
  const Variable turned = rotary(x, rows.positions, frequencies, {.head_size = 4});
  const Variable mixed = linear_attention(attention(turned, x, x, rows, {}), x, x, rows, {});
  graph.output("y", scatter(graph.state("kept", f32, {2, 4}), rows.positions, mixed));
  Tensors none;
  const Json sound = describe_graph(graph, {}, none);
  for (size_t node = 0; node < sound["nodes"].size(); ++node)
    for (size_t input = 0; input < sound["nodes"][node]["inputs"].size(); ++input) {
      Json changed = sound;
      if (std::exchange(changed["nodes"][node]["inputs"][input], nullptr).is_null()) continue;
      Graph built;
      EXPECT_THROW(build_graph(changed, none, built), Error) << sound["nodes"][node]["op"] << " " << input;
    }
}

TEST_F(EngineFiles, WhatWouldNotComeBackIsNotSaved) {
  const std::filesystem::path path = scratch.path() / "graph.weft";
  Graph graph;
  const Variable x = graph.input("x", f32, {2, 2}), y = relu(linear(x, graph.parameter("w", f32, {2, 2})));
  graph.output("y", y);
  const Weights weights(Tensors{{"w", Tensor::from(std::vector(4, 1.f), {2, 2})}});
  EXPECT_THAT([&] { save_engine(path, graph); }, fails_with("'w'"));
  EXPECT_THAT([&] { save_engine(path, graph, Tensors{{"w", Tensor::from(std::vector(4, 1.f))}}); }, fails_with("[4]"));
  Graph backward = graph;
  backward.output("slope", gradients(sum(backward.counterpart(y)), {backward.counterpart(x)})[0]);
  EXPECT_THAT([&] { save_engine(path, backward, weights); }, fails_with("cannot hold the op"));
  const Program program = compile(graph, Context("cpu"), weights);
  EXPECT_THAT([&] { save_engine(path, program.graph(), weights); }, fails_with("cannot hold the op"));
  EXPECT_FALSE(exists(path));
  save_engine(path, graph, weights);
  EXPECT_THAT([&] { save_engine(path, graph, weights); }, fails_with("exists"));
}

TEST_F(EngineFiles, AMissingOneIsNoModelOfTheHub) {
  EXPECT_THAT([] { Model::load("missing.weft"); }, fails_with("missing.weft", "cannot open"));
}

TEST_F(EngineFiles, LengthsMustFitTheirRows) {
  Graph graph;
  const Variable x = graph.input("x", f32, {2 * symbol("pairs"), 1});
  graph.output("y", pool(x, pack(graph.input("lengths", i32, {2}), x.shape()[0]), Pooling::max));
  save_engine(scratch.path() / "pool.weft", graph);
  const Model model = Model::load(scratch.path() / "pool.weft", {.device = "cpu"});
  const auto pooled = [&](int32_t first, int32_t second) {
    const Tensors inputs = {{"x", Tensor::from(std::vector{1.f, 2.f, 3.f, 4.f}, {4, 1})},
                            {"lengths", Tensor::from(std::vector{first, second})}};
    return model.forward(inputs).at("y").values<float>();
  };
  EXPECT_EQ(pooled(1, 3), (std::vector{1.f, 4.f}));
  EXPECT_THAT([&] { pooled(1, 4); }, fails_with("'lengths'", "more than the 4 rows"));
  EXPECT_THAT([&] { pooled(-1, 4); }, fails_with("a length of -1"));
}

TEST_F(EngineFiles, AnEngineHasOnlyForward) {
  const Model model = Model::load(version_1, {.device = "cpu"});
  Tensors inputs = {{"x", Tensor::from(std::vector(32, NAN), {1, 8, 2, 2})}};
  EXPECT_THAT([&] { model.embed({"text"}); }, fails_with("only `forward`"));
  EXPECT_THAT([&] { model.generate({"text"}); }, fails_with("only `forward`"));
  EXPECT_THAT([&] { Trainer{model}; }, fails_with("only `forward`"));
  EXPECT_THAT([&] { model.forward(inputs); }, fails_with("'time' is missing"));
  inputs["time"] = Tensor::from(std::vector(6, 0.f), {1, 6});
  EXPECT_THAT([&] { model.forward(inputs); }, fails_with("'y' is not finite"));
  inputs["x"] = Tensor::from(std::vector(24, 0.f), {1, 8, 3, 1});
  EXPECT_THAT([&] { model.forward(inputs); }, fails_with("[1, 8, 3, 1]", "2 * h"));
  EXPECT_THAT([&] { Model::load(version_1, {.dtype = f16}); }, fails_with("type of its graph"));
}

}  // namespace
}  // namespace weft::testing
