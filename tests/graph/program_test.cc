// Building graphs, rewriting them, and running them as programs.
#include <random>
#include <set>

#include "tests/support/allocations.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "weft/graph/layer.h"
#include "weft/graph/symbols.h"
#include "weft/ops/compile.h"
#include "weft/ops/ops.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;

constexpr int64_t width = 32;

Tensor counting(const Shape& shape, float step = 1) {
  Tensor tensor(f32, shape);
  for (int i = 0; float& value : tensor.span<float>()) value = step * (i++ % 251);
  return tensor;
}

class Dense : public Layer {
 public:
  Dense(std::string name, int64_t size) : Layer(std::move(name)), size_(size) {}

 protected:
  Variable forward(Variable x) const override {
    Graph& graph = x.graph();
    return linear(x, graph.parameter("weight", x.dtype(), {size_, x.width()}),
                  graph.parameter("bias", x.dtype(), {size_}));
  }

 private:
  int64_t size_;
};

/// A few pre-norm blocks, and a head on each sequence's last token.
void build_transformer(Graph& graph, int blocks) {
  Variable x = graph.input("x", f32, {symbol("tokens"), width});
  const Sequences sequences = pack(graph.input("lengths", i32, {symbol("sequences")}), symbol("tokens"));
  for (int i = 0; i < blocks; ++i)
    x = graph.scoped("block" + std::to_string(i), [&] {
      const Variable normed = layer_norm(x, {}, {}, 1e-5f);
      const Variable q = Dense("q", width)(normed), k = Dense("k", width)(normed), v = Dense("v", width)(normed);
      const Variable mixed = x + Dense("out", width)(attention(q, k, v, sequences, {.heads = 2}));
      return mixed + Dense("down", width)(gelu(Dense("up", 4 * width)(layer_norm(mixed, {}, {}, 1e-5f))));
    });
  graph.output("y", pool(Dense("head", 8)(x), sequences, Pooling::last));
}

Weights weights_for(const Graph& graph) {
  Weights weights;
  for (const Variable parameter : graph.variables(Role::parameter))
    weights.add(parameter.name(), counting(parameter.shape().resolve(), 1e-4f));
  return weights;
}

std::map<std::string, Tensor> one_sequence(int32_t length) {
  return {{"x", counting({length, width}, 0.01f)}, {"lengths", Tensor::from(std::vector{length})}};
}

std::vector<std::string> op_names(const PlanSummary& summary) {
  std::vector<std::string> names;
  for (const auto& step : summary.steps) names.push_back(step.op);
  return names;
}

TEST(Graph, AShapeErrorNamesTheLayerAndBothNumbers) {
  Graph graph;
  const Variable x = graph.input("x", f32, {symbol("tokens"), 100});
  const Sequences sequences = pack(graph.input("lengths", i32, {symbol("sequences")}), symbol("tokens"));
  const auto attend = [&] { return attention(x, x, x, sequences, {.heads = 8}); };
  const auto build = [&] { graph.scoped("encoder", [&] { return graph.scoped("0", attend); }); };
  EXPECT_THAT(build,
              ::testing::ThrowsMessage<Error>("encoder.0: attention: a width of 100 does not divide into 8 heads"));
  EXPECT_EQ(graph.path(), "");
}

TEST(Graph, OpsRefuseArgumentsThatDoNotFit) {
  Graph graph, other;
  const Variable x = graph.input("x", f32, {symbol("n"), 6}), weight = graph.parameter("w", f32, {4, 5});
  EXPECT_THAT([&] { linear(x, weight); }, fails_with("linear", "[4, 5]", "[4, 6]"));
  EXPECT_THAT([&] { x + weight; }, fails_with("add", "[n, 6]", "[4, 5]"));
  EXPECT_THAT(([&] { reshape(x, {-1, 4}); }), fails_with("reshape", "[n, 6]"));
  EXPECT_THAT([&] { slice(x, 0, 0, 1); }, fails_with("slice"));
  EXPECT_THAT(([&] { x + other.input("x", f32, {6}); }), fails_with("another graph"));
  EXPECT_THAT([&] { relu({}); }, fails_with("empty"));
}

TEST(Graph, OverwrittenStateCannotBeRead) {
  Graph graph;
  const Variable old = graph.state("s", f32, {4, 2}), ids = graph.input("ids", i32, {1});
  scatter(old, ids, graph.input("row", f32, {1, 2}));
  EXPECT_THAT([&] { relu(old); }, fails_with("'s'", "overwritten"));
}

TEST(Buckets, WasteLittleAndAreFew) {
  std::set<int64_t> capacities;
  for (int64_t count = 1; count <= 65536; ++count) {
    const int64_t capacity = bucket_capacity(count);
    ASSERT_GE(capacity, count);
    ASSERT_LE(capacity - count, count / (count > 4096 ? 32 : count > 1024 ? 16 : 8));
    capacities.insert(capacity);
  }
  EXPECT_LE(capacities.size(), 256);  // The plans that a program keeps.
}

TEST(Rewrites, LeaveSevenKernelsABlockAndOnlyTheRowsThatAreRead) {
  Graph graph;
  build_transformer(graph, 1);
  const PlanSummary plan =
      compile(graph, Context("cpu"), weights_for(graph)).summarize({{"tokens", 64}, {"sequences", 2}});
  EXPECT_THAT(op_names(plan),
              ElementsAre("pack", "layer_norm(1e-05)", "matmul", "attention(2 x 16)", "select_rows", "select_rows",
                          "matmul", "layer_norm(1e-05)", "matmul + gelu", "matmul", "matmul"));
  EXPECT_EQ(plan.steps[2].shape, (Shape{64, 3 * width}));
  EXPECT_EQ(plan.steps[8].shape, (Shape{2, 4 * width}));
}

TEST(Plan, CopiesOnlyWhereNoViewExists) {
  for (const bool swapped : {false, true}) {
    Graph graph;
    const Variable x = graph.input("x", f32, {2, 3, 4, 5});
    graph.output(
        "y", relu(reshape(swapped ? transpose(x, 1, 2) : slice(x, 3, 1, 5), swapped ? Dims{2, 4, -1} : Dims{24, -1})));
    EXPECT_EQ(op_names(compile(graph, Context("cpu")).summarize({})).size(), swapped ? 2 : 1);
  }
}

TEST(Plan, RandomChainsOfViewsMatchTheirIndexArithmetic) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    Graph graph;
    const Tensor input = counting({2, 3, 4, 6});
    Tensor expected = input;
    Variable x = graph.input("x", f32, input.shape);
    for (int step = 0; step < 4; ++step) {
      const int rank = expected.shape.rank(), axis = random() % rank, other = random() % rank;
      if (const int choice = random() % 3; choice == 0) {
        x = transpose(x, axis, other), expected = expected.transpose(axis, other);
      } else if (const int64_t size = expected.shape[axis]; choice == 1) {
        x = slice(x, axis, size / 3, size), expected = expected.slice(axis, size / 3, size);
      } else {
        Shape shape{expected.elements()};
        for (const int factor : {2, 3, 1, 2})
          if (shape[0] % factor == 0 && random() % 2) shape[0] /= factor, shape.push_back(factor);
        x = reshape(x, shape), expected = expected.reshape(shape);
      }
    }
    graph.output("y", x);
    ASSERT_EQ(compile(graph, Context("cpu", {.threads = 1})).run({{"x", input}}).at("y").values<float>(),
              expected.values<float>())
        << "seed " << seed;
  }
}

class ProgramTest : public OnEachDevice {};
WEFT_ON_EACH_DEVICE(ProgramTest);

TEST_P(ProgramTest, ALayerBuiltBeforeAnyContextRunsInTwoEachWithItsOwnHandle) {
  Graph graph;
  graph.output("y", Dense("dense", 2)(graph.input("x", f32, {1, 3})));
  const Weights weights({{"dense.weight", counting({2, 3})}, {"dense.bias", counting({2})}});
  const Context first(device()), second(device());
  for (const Context& context : {first, second}) {
    Program program = compile(graph, context, weights);
    EXPECT_EQ(context.handles(), 0);
    for (int run = 0; run < 2; ++run)
      EXPECT_THAT(program.run({{"x", counting({1, 3})}}).at("y").values<float>(), ElementsAre(5, 15));
    EXPECT_EQ(context.handles(), on_gpu());
  }
  if (!on_gpu()) return;
  EXPECT_NE(&first.blas(), &second.blas());
  EXPECT_EQ(first.cudnn(), first.cudnn());
  EXPECT_EQ(first.handles(), 2);
}

TEST_P(ProgramTest, BadInputsAreNamedAndLeaveItUsable) {
  Graph graph;
  const Variable a = graph.input("a", f32, {symbol("n"), 2});
  graph.output("y", a + graph.input("b", f32, a.shape()));
  Program program = compile(graph, Context(device()));
  const Tensor one = counting({1, 2}), none = counting({0, 2});
  EXPECT_THAT(([&] { program.run({{"a", one}}); }), fails_with("'b' is missing"));
  EXPECT_THAT(([&] { program.run({{"a", one}, {"b", one}, {"c", one}}); }), fails_with("no input named 'c'"));
  EXPECT_THAT(([&] { program.run({{"a", one}, {"b", counting({2, 2})}}); }), fails_with("'b' makes 'n' 2"));
  EXPECT_THAT(([&] { program.run({{"a", one}, {"b", counting({1, 3})}}); }), fails_with("[1, 3]", "[n, 2]"));
  EXPECT_EQ(program.run({{"a", none}, {"b", none}}).at("y").shape, (Shape{0, 2}));
  const Tensor on_device = one.to(bf16).to(program.executor().context().device());
  EXPECT_THAT(program.run({{"a", one}, {"b", on_device}}).at("y").values<float>(), ElementsAre(0, 2));
}

TEST_P(ProgramTest, TheArenaIsNearThePeakOfLiveBytesAndAWarmStepAllocatesNothing) {
  Graph graph;
  build_transformer(graph, 4);
  const Context context(device());
  Program program = compile(graph, context, weights_for(graph));
  const PlanSummary plan = program.summarize({{"tokens", 200}, {"sequences", 1}});
  EXPECT_LE(plan.arena_bytes, 1.1 * plan.peak_live_bytes);
  EXPECT_LT(4 * plan.arena_bytes, plan.unshared_bytes);

  const auto longer = one_sequence(200), shorter = one_sequence(197);
  for (int warm = 0; warm < 10; ++warm) program.run(longer);
  const std::vector<Feed> feeds{{"x", shorter.at("x")}, {"lengths", shorter.at("lengths")}};
  const std::lock_guard lock(context);
  const int64_t before = allocations();
  program.launch(feeds);
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(program.executor().memory().arena, plan.arena_bytes);
}

TEST_P(ProgramTest, ResultsDoNotDependOnWhatRanBefore) {
  Graph graph;
  build_transformer(graph, 2);
  Program program = compile(graph, Context(device()), weights_for(graph));
  const auto first = program.run(one_sequence(33)).at("y").values<float>();
  for (int length = 1; length < 3000; length += 1 + length / 3) program.run(one_sequence(length));
  EXPECT_EQ(program.run(one_sequence(33)).at("y").values<float>(), first);
}

TEST_P(ProgramTest, ProgramsShareOneCopyOfTheWeights) {
  Graph graph;
  build_transformer(graph, 2);
  for (const bool general : {true, false}) {
    const auto executor =
        std::make_shared<Executor>(Context(device(), {.general_kernels = general}), weights_for(graph));
    size_t bytes = 0;
    for (const auto& [name, values] : executor->weights().values()) bytes += values.bytes();
    {
      const Program first = compile(graph, executor);
      if (!general && !on_gpu()) bytes = executor->memory().weights;  // Packing pads these narrow matrices.
      const Program second = compile(graph, executor);
      EXPECT_EQ(executor->memory().weights, bytes);
    }
    EXPECT_EQ(executor->memory().weights, 0);
  }
}

TEST_P(ProgramTest, PastTheMemoryLimitItThrowsAndStaysUsable) {
  Graph graph;
  build_transformer(graph, 1);
  Program program = compile(graph, Context(device()), weights_for(graph), {.memory_limit = 8 << 20});
  const auto first = program.run(one_sequence(5)).at("y").values<float>();
  EXPECT_THROW(program.run(one_sequence(20000)), OutOfMemory);
  EXPECT_EQ(program.run(one_sequence(5)).at("y").values<float>(), first);
}

TEST_P(ProgramTest, StateOutlivesRunsAndKeepsItsValuesWhenItGrows) {
  const auto executor = std::make_shared<Executor>(Context(device()));
  Graph graph;
  const Variable state = graph.state("totals", f32, {symbol("slots"), 2}), ids = graph.input("ids", i32, {1});
  const Variable before = gather(state, ids);
  scatter(state, ids, before + graph.input("x", f32, {1, 2}));
  graph.output("before", before);
  Program program = compile(graph, executor);
  const auto add_at = [&](int32_t id) {
    return program.run({{"ids", Tensor::from(std::vector{id})}, {"x", counting({1, 2})}}).at("before").values<float>();
  };
  executor->reserve("slots", 2);
  for (int run = 0; run < 4; ++run) EXPECT_THAT(add_at(1), ElementsAre(0, run));
  executor->reserve("slots", 1000);
  EXPECT_THAT(add_at(1), ElementsAre(0, 4));
  EXPECT_THAT(add_at(999), ElementsAre(0, 0));
  EXPECT_EQ(executor->memory().state, 1000 * executor->bytes_per("slots"));
}

}  // namespace
}  // namespace weft::testing
