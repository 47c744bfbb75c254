// Graph networks through the command.
#include "tests/tools/shell.h"
#include "weft/formats/safetensors.h"

namespace weft::testing {
namespace {

class GraphCommand : public Shell {
 protected:
  GraphCommand() {
    std::filesystem::create_symlink(std::filesystem::absolute("tests/data/graphs"), scratch.path() / "G");
  }
};

TEST_F(GraphCommand, ClassifyPrintsALineForEachNode) {
  const std::vector<float> expected =
      read_safetensors("tests/data/graphs/dgl/expected.safetensors").at("logits").values<float>();
  const Finished json = run("weft classify G/dgl --graph G/small.npz --json --logits --top-k 2");
  ASSERT_EQ(json.lines().size(), 60) << json.log;
  const Finished plain = run("weft classify G/dgl --graph G/small.npz --features G/small.npz:x --batch-nodes 7");
  for (int node = 0; node < 60; ++node) {
    const std::span<const float> own = std::span(expected).subspan(5 * node, 5);
    const std::string best = fmt::format("LABEL_{}", std::ranges::max_element(own) - own.begin());
    EXPECT_EQ(json.json(node)["node"], node);
    EXPECT_EQ(json.json(node)["labels"][0]["label"], best);
    EXPECT_NEAR(json.json(node)["logits"][4], own[4], 1e-4);
    EXPECT_TRUE(plain.lines().at(node).starts_with(best + '\t'));
  }
  EXPECT_THAT(run("weft inspect G/pyg").out, ::testing::HasSubstr("graph_attention"));
  EXPECT_THAT(run("weft inspect G/pyg --batch 9 --length 4").out, ::testing::HasSubstr("9 x 1 node of 4 edges"));

  expect_refusal("weft classify G/dgl --graph G/files/edges-rows.npy", 2, "--graph needs --features");
  expect_refusal("weft classify G/dgl text --graph G/small.npz", 2, "not both");
  expect_refusal("weft classify G/dgl --graph G/planted.npz", 1, "reads 7 for each node");
  expect_refusal("weft classify G/dgl text", 1, "--graph");
  expect_refusal("weft bench G/dgl", 1, "train-gat");
  expect_refusal("weft embed G/dgl text", 1, "graph");
}

TEST_F(GraphCommand, TrainLearnsFromTablesWhatOnlyANeighbourShows) {
  std::string edges = "source,target\n", features, labelled = "node,label\n";
  for (int pair = 0; pair < 40; ++pair) {
    edges += fmt::format("{},{}\n", 2 * pair, 2 * pair + 1);
    features += pair % 2 ? "0,0\n1,0\n" : "0,0\n0,1\n";
    labelled += fmt::format("{}.0,{}\n", 2 * pair, pair % 2 ? "odd" : "even");
  }
  scratch.write("edges.csv", edges);
  scratch.write("features.csv", features);
  scratch.write("train.csv", labelled);
  scratch.write("bad.jsonl", R"({"node": 3, "label": "a"})"
                             "\n"
                             R"({"node": 80, "label": "b"})");
  scratch.write("model.yaml", "extends: gat\nconfig: {hidden_channels: 8, num_layers: 2}\n");
  scratch.write("job.yaml",
                "{model: model.yaml, task: node-classification, graph: edges.csv, features: features.csv,"
                " undirected: true, fanouts: [5, -1], train_data: train.csv, validation_split_percentage: 22,"
                " learning_rate: 0.05, max_steps: 30, output_dir: out}");
  const Finished trained = run("weft train job.yaml --json | tail -1");
  ASSERT_EQ(trained.status, 0) << trained.log;
  EXPECT_EQ(trained.json()["eval_accuracy"], 1);
  EXPECT_EQ(
      run("weft classify out --graph edges.csv --features features.csv --undirected | cut -f1 | sed -n '1p;3p'").out,
      "even\nodd\n");

  const auto refusal = [&](const std::string& options) {
    return run("weft train job.yaml --output-dir other " + options).log;
  };
  EXPECT_THAT(refusal("--train-data bad.jsonl"), ::testing::HasSubstr("bad.jsonl:2: node 80 is not among"));
  EXPECT_THAT(refusal("--fanouts 3"), ::testing::HasSubstr("fanouts has 1 counts, but the model has 2 layers"));
  EXPECT_THAT(refusal("--task classification"), ::testing::HasSubstr("for the task node-classification"));
}

}  // namespace
}  // namespace weft::testing
