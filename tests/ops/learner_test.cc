// The learner: flat buffers, the optimizers, and what a training step is made of.
#include "weft/ops/training/learner.h"

#include <cmath>
#include <random>

#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "weft/ops/compile.h"
#include "weft/ops/ops.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::FloatNear;
using ::testing::Pointwise;
using Tensors = std::map<std::string, Tensor>;

Tensor random(const Shape& shape, unsigned seed) {
  std::minstd_rand generator(seed + 1);
  Tensor tensor(f32, shape);
  for (float& value : tensor.span<float>()) value = generator() % 2001 * 3e-4f - 0.3f;
  return tensor;
}

/// A language model with a tied head.
struct TinyModel {
  Graph graph;
  Weights weights;

  TinyModel(int blocks, int64_t vocabulary, DType dtype = f32) {
    constexpr int64_t width = 16;
    const auto parameter = [&](const std::string& name, const Shape& shape) {
      weights.add(graph.path(name), random(shape, weights.values().size()));
      return graph.parameter(name, dtype, shape);
    };
    const Variable table = parameter("table", {vocabulary, width}), ids = graph.input("ids", i32, {symbol("tokens")});
    const Sequences sequences = pack(graph.input("lengths", i32, {symbol("sequences")}), symbol("tokens"));
    Variable x = gather(table, ids);
    for (int i = 0; i < blocks; ++i)
      x = graph.scoped(std::to_string(i), [&] {
        const Variable normed = layer_norm(x, parameter("scale", {width}), {}, 1e-5f);
        const auto project = [&](const std::string& name) {
          const Variable weight = parameter(name, {width, width});
          return linear(normed, weight, parameter(name + "_bias", {width}));
        };
        const Variable q = project("q"), k = project("k"), v = project("v");
        const Variable mixed = attention(q, k, v, sequences, {.heads = 2, .causal = true, .dropout = 0.1f});
        const Variable up = parameter("up", {width, 8 * width}), down = parameter("down", {width, 8 * width});
        const Variable wide = gelu(matmul(mixed, up) + parameter("up_bias", {8 * width}));
        return x + dropout(linear(wide, down, parameter("down_bias", {width})), 0.1f);
      });
    x = layer_norm(x, parameter("scale", {width}), {}, 1e-5f);
    const Variable logits = linear(x, table, parameter("bias", {vocabulary}));
    graph.output("loss", cross_entropy(logits, ids, graph.input("weights", f32, ids.shape())).loss);
  }

  static Tensors batch(int32_t tokens) {
    std::vector<int32_t> ids(tokens);
    for (int i = 0; i < tokens; ++i) ids[i] = i * i % 23;
    return {{"ids", Tensor::from(ids)},
            {"lengths", Tensor::from(std::vector{tokens / 3, tokens - tokens / 3})},
            {"weights", Tensor::from(std::vector(tokens, 1.f / tokens))},
            {"random_key", Tensor::from(std::vector{1, 2})}};
  }
};

class LearnerTest : public OnEachDevice {
 protected:
  Tensors gradients_of(const TinyModel& model, int tokens, const ExecutorOptions& options,
                       bool recompute = false) const {
    const Learner learner(std::make_shared<Executor>(Context(device()), model.weights, options), model.graph,
                          {.recompute = recompute});
    Tensors found = learner.compile(model.graph, Pass::backward).run(TinyModel::batch(tokens));
    for (const auto& [name, values] : learner.gradients()) found[name] = Tensor::copy_of(values, f32);
    return found;
  }

  static void expect_same(const Tensors& found, const Tensors& expected) {
    ASSERT_EQ(found.size(), expected.size());
    for (const auto& [name, values] : expected)
      EXPECT_THAT(found.at(name).values<float>(), Pointwise(FloatNear(1e-5f), values.values<float>())) << name;
  }

  /// The parameter after each of three updates, on the loss `sum(w * x)`, whose gradient is x.
  std::vector<float> path_of(const Optimizer& optimizer, DType dtype, const std::vector<float>& inputs) const {
    Graph graph;
    graph.output("loss", sum(graph.parameter("w", dtype, {1, 1}) * graph.input("x", dtype, {1, 1})));
    const auto one = [](float value) { return Tensor::from(std::vector{value}, {1, 1}); };
    const Learner learner(std::make_shared<Executor>(Context(device()), Weights({{"w", one(1)}})), graph, {optimizer});
    Program step = learner.compile(graph, Pass::step);
    std::vector<float> path;
    for (const float x : inputs) {
      step.run({{"x", one(x)}, {"update", learner.update_values(0.1f, std::ssize(path) + 1)}});
      path.push_back(learner.parameters().at("w").values<float>()[0]);
      EXPECT_THAT(learner.gradients().at("w").values<float>(), Each(0));
    }
    return path;
  }
};
WEFT_ON_EACH_DEVICE(LearnerTest);

TEST_P(LearnerTest, RewritesAndRecomputationLeaveTheGradientsAsTheyAre) {
  const TinyModel model(2, 23);
  const Tensors plain = gradients_of(model, 37, {.rewrites = false, .arena = ArenaMode::separate});
  expect_same(gradients_of(model, 37, {.arena = ArenaMode::poisoned}), plain);
  expect_same(gradients_of(model, 37, {.arena = ArenaMode::separate}, true), plain);
}

TEST_P(LearnerTest, LogitsInSeveralChunksGiveTheSameGradients) {
  const TinyModel model(1, on_gpu() ? 400'001 : 40'001);
  expect_same(gradients_of(model, 270, {.arena = ArenaMode::poisoned}), gradients_of(model, 270, {.rewrites = false}));
}

TEST_P(LearnerTest, AStepCopiesNothingAndRecomputationSavesMemory) {
  const TinyModel model(8, 23);
  size_t arena[2];
  for (const bool recompute : {false, true}) {
    const Learner learner(std::make_shared<Executor>(Context(device()), model.weights), model.graph,
                          {.recompute = recompute});
    const PlanSummary plan = learner.compile(model.graph, Pass::step).summarize({{"tokens", 512}, {"sequences", 2}});
    for (const auto& step : plan.steps)
      EXPECT_TRUE(step.op != "copy" && step.op != "cross_entropy" && !step.op.starts_with("pad"))
          << step.op << " in " << step.scope;
    EXPECT_LE(plan.arena_bytes, 1.1 * plan.peak_live_bytes);
    arena[recompute] = plan.arena_bytes;
  }
  EXPECT_LT(3 * arena[true], arena[false]);
}

TEST_P(LearnerTest, BiasesAndDropoutsTakeNoPassesOfTheirOwnGoingBackward) {
  const TinyModel model(2, 23, bf16);
  const Learner learner(std::make_shared<Executor>(Context(device()), model.weights), model.graph);
  std::map<std::string, int> counts;
  const PlanSummary plan = learner.compile(model.graph, Pass::step).summarize({{"tokens", 64}, {"sequences", 2}});
  for (const auto& step : plan.steps) ++counts[step.op];
  EXPECT_EQ(counts["sum_rows"], 0);
  EXPECT_EQ(counts["dropout(0.1)"], 2);  // Those of the forward pass.
  EXPECT_EQ(counts["gather' + accumulate"], 1);
}

TEST_P(LearnerTest, ALoneStepPaysNoHeedToTheGradientsHeld) {
  const TinyModel model(2, 23);
  const auto parameters_after = [&](Pass pass) {
    const Learner learner(std::make_shared<Executor>(Context(device()), model.weights), model.graph,
                          {{.kind = Optimizer::Kind::sgd}});
    if (pass == Pass::lone_step) learner.compile(model.graph, Pass::backward).run(TinyModel::batch(9));
    Program program = learner.compile(model.graph, pass);
    for (int step = 1; step <= 3; ++step) {
      Tensors inputs = TinyModel::batch(10 * step);
      inputs["update"] = learner.update_values(0.1f, step);
      program.run(inputs);
    }
    Tensors found;
    for (const auto& [name, values] : learner.parameters()) found[name] = Tensor::copy_of(values, f32);
    return found;
  };
  expect_same(parameters_after(Pass::lone_step), parameters_after(Pass::step));
}

TEST_P(LearnerTest, SgdClipsThenDecaysThenAddsMomentum) {
  const Optimizer sgd{.kind = Optimizer::Kind::sgd, .momentum = 0.5f, .weight_decay = 0.1f, .max_grad_norm = 2};
  // The first velocity is 2 + 0.1, and the second 1.05 - 1 + 0.079.
  for (const DType dtype : {f32, bf16})
    EXPECT_THAT(path_of(sgd, dtype, {8, -1}), Pointwise(FloatNear(1e-6f), {0.79f, 0.7771f}));
}

TEST_P(LearnerTest, AdamWTakesWholeStepsOnASteadyGradientAndSkipsOneThatIsNotFinite) {
  EXPECT_THAT(path_of({.weight_decay = 0.5f}, bf16, {3, 3, INFINITY}),
              Pointwise(FloatNear(1e-5f), {0.85f, 0.7075f, 0.7075f}));
}

TEST_P(LearnerTest, OtherProgramsSeeWhatItPublishesEvenAfterItHasGone) {
  const TinyModel model(1, 23, bf16);
  const auto executor = std::make_shared<Executor>(Context(device()), model.weights);
  Program inference = compile(model.graph, executor);
  const auto loss_of = [](Program& program) { return program.run(TinyModel::batch(20)).at("loss").values<float>()[0]; };
  const float before = loss_of(inference);
  float after = 0;
  {
    Learner learner(executor, model.graph, {.learns = [](const std::string& name) { return name != "0.k"; }});
    EXPECT_THAT([&] { Learner(executor, model.graph); }, fails_with("one trainer"));
    EXPECT_FALSE(learner.parameters().contains("0.k"));
    Program backward = learner.compile(model.graph, Pass::backward), update = learner.compile_update();
    for (int step = 1; step <= 10; ++step) {
      backward.run(TinyModel::batch(20));
      update.run({{"update", learner.update_values(0.01f, step)}});
    }
    EXPECT_EQ(loss_of(inference), before);
    learner.publish();
    after = loss_of(backward);
  }
  EXPECT_LT(after, 0.8 * before);
  EXPECT_NEAR(loss_of(inference), after, 0.02 * after);
  EXPECT_EQ(executor->memory().state, 0);
}

}  // namespace
}  // namespace weft::testing
