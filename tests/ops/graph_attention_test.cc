// Attention along the edges of a graph.
#include "weft/ops/graph_attention/graph_attention.h"

#include "tests/ops/trial.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/ops/graph_attention/op.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

struct GraphCase {
  int32_t nodes, targets, most_edges, heads, size;
  GraphAttentionOptions options;
};

/// Every third target has no edge, the second has the most, and edges repeat and loop.
std::vector<std::vector<int32_t>> random_lists(const GraphCase& shape) {
  std::minstd_rand random(shape.nodes);
  std::vector<std::vector<int32_t>> lists(shape.targets);
  for (int32_t target = 0; target < shape.targets; ++target) {
    if (target % 3 == 2) continue;
    lists[target].resize(target == 1 ? shape.most_edges : random() % (std::min(shape.most_edges, 12) + 1));
    for (int32_t& source : lists[target]) source = random() % 8 ? random() % shape.nodes : target;
  }
  return lists;
}

void expect_attention(Trial& trial, const GraphCase& shape) {
  const auto lists = random_lists(shape);
  std::vector<int32_t> begins, ends, sources;
  for (const std::vector<int32_t>& list : lists) {
    begins.push_back(std::ssize(sources));
    sources.insert(sources.end(), list.begin(), list.end());
    ends.push_back(std::ssize(sources));
  }
  const Dim nodes = trial.sized("nodes", shape.nodes), targets = trial.sized("targets", shape.targets);
  const Given values = trial.input({nodes, shape.heads * shape.size}), scores = trial.input({nodes, 2 * shape.heads});
  const Neighbors neighbors{trial.integers(begins, {targets}), trial.integers(ends, {targets}),
                            trial.integers(sources, {trial.sized("edges", std::ssize(sources))})};
  const Variable out = graph_attention(values, cast(scores, f32), neighbors, shape.options);
  const Mask mask = shape.options.dropout > 0 ? trial.mask_of(out.producer()->as<GraphAttention>()->site) : Mask();

  trial.expect_rows(out, [&](int64_t target) {
    std::vector<int32_t> list = lists[target];
    if (shape.options.self_loops) list.push_back(target);
    Trial::Row row(values.width);
    for (int head = 0; head < shape.heads; ++head) {
      double total = 0;
      for (size_t k = 0; k < list.size(); ++k) {
        if (shape.options.self_loops && list[k] == target && k + 1 < list.size()) continue;
        const double score = scores(list[k], head) + scores(target, shape.heads + head);
        const double weight = std::exp(score > 0 ? score : shape.options.negative_slope * score);
        total += weight;
        for (int i = head * shape.size; i < (head + 1) * shape.size; ++i)
          row[i] += weight * mask(target, k * shape.heads + head) * values(list[k], i);
      }
      for (int i = head * shape.size; i < (head + 1) * shape.size && total > 0; ++i) row[i] /= total;
    }
    return row;
  });
}

TEST_P(OpTest, GraphAttention) {
  for (const GraphCase& shape :
       {GraphCase{37, 19, 70, 2, 8}, GraphCase{67, 67, 300, 3, 41, {0.5f, true}},
        GraphCase{21, 9, 9, 1, 136, {0.2f, true, 0.3f}}, GraphCase{5, 4, 3, 9, 1, {0, false, 0.3f}}})
    check_with_gradients([&](Trial& trial) { expect_attention(trial, shape); });
}

TEST_P(OpTest, GraphAttentionWithNoEdgesKeepsOnlyTheSelfLoops) {
  check([&](Trial& trial) { expect_attention(trial, {3, 3, 0, 2, 4, {.self_loops = true}}); });
}

TEST_P(OpTest, HeadScoresAndLeadingRows) {
  check_with_gradients([&](Trial& trial) {
    const Dim targets = trial.sized("targets", 17);
    const Given values = trial.input({trial.sized("nodes", 35), 15}), added = trial.input({targets, 15});
    const Given first = trial.parameter({3, 5}), second = trial.parameter({3, 5});
    trial.expect(head_scores(values, {first, second}), [&](int64_t node, int64_t column) {
      double dot = 0;
      for (int64_t head = column % 3, i = 0; i < 5; ++i)
        dot += values(node, 5 * head + i) * (column < 3 ? first : second)(head, i);
      return dot;
    });
    trial.expect(leading_rows(values, targets) + added,
                 [&](int64_t row, int64_t column) { return values(row, column) + added(row, column); });
  });
}

TEST(GraphAttention, GoesThroughAnEngineFile) {
  Graph graph;
  const Dim targets = symbol("targets");
  const Variable values = graph.input("values", f32, {symbol("nodes"), 1});
  const Neighbors neighbors{graph.input("begins", i32, {targets}), graph.input("ends", i32, {targets}),
                            graph.input("sources", i32, {symbol("edges")})};
  const Variable vector = graph.constant(Tensor::from(std::array{1.0f}, {1, 1}));
  const Variable attended = graph_attention(values, head_scores(values, {vector, vector}), neighbors, {0.5f, true});
  graph.output("out", attended + leading_rows(values, targets));
  const Scratch scratch;
  save_engine(scratch.path() / "gat.weft", graph);
  const Tensors found = Model::load(scratch.path() / "gat.weft", {.device = "cpu"})
                            .forward({{"values", Tensor::from(std::array{-1.0f, -3.0f}, {2, 1})},
                                      {"begins", Tensor::from(std::array{0})},
                                      {"ends", Tensor::from(std::array{1})},
                                      {"sources", Tensor::from(std::array{1})}});
  const double own = std::exp(0.5 * -2), other = std::exp(0.5 * -4);
  EXPECT_NEAR(found.at("out").values<float>().at(0), (-own - 3 * other) / (own + other) - 1, 1e-6);
}

TEST(GraphAttention, RefusesWhatDoesNotFit) {
  Graph graph;
  const Variable values = graph.input("values", f32, {2, 10}), scores = graph.input("scores", f32, {2, 4});
  const Neighbors neighbors{graph.input("begins", i32, {1}), graph.input("ends", i32, {1}),
                            graph.input("sources", i32, {1})};
  EXPECT_THAT(
      [&] {
        graph_attention(values, graph.input("three", f32, {2, 6}), neighbors);
      },
      fails_with("10", "3 heads"));
  EXPECT_THAT([&] { graph_attention(values, scores, {neighbors.begins, neighbors.ends}); }, fails_with("sources"));

  graph.output("out", graph_attention(values, scores, neighbors));
  const auto run = [&](int32_t end, int32_t source) {
    compile(graph, Context("cpu"))
        .run({{"values", Tensor::from(std::vector<float>(20), {2, 10})},
              {"scores", Tensor::from(std::vector<float>(8), {2, 4})},
              {"begins", Tensor::from(std::array{0})},
              {"ends", Tensor::from(std::array{end})},
              {"sources", Tensor::from(std::array{source})}});
  };
  EXPECT_THAT([&] { run(1, 2); }, fails_with("row 2"));
  EXPECT_THAT([&] { run(2, 0); }, fails_with("from 0 to 2"));
}

}  // namespace
}  // namespace weft::testing
