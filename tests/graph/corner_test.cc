// Graphs on which a rewrite, a bucket or the folding of constants could go wrong.
#include <gmock/gmock.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "weft/ops/compile.h"
#include "weft/ops/ops.h"
#include "weft/ops/training/differentiate.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;

class Corners : public OnEachDevice {
 protected:
  std::map<std::string, Floats> run(const std::map<std::string, Tensor>& inputs, bool rewrites = true) const {
    std::map<std::string, Floats> outputs;
    const Context context(device(), {.threads = 1});
    for (const auto& [name, values] : compile(graph, context, {}, {.rewrites = rewrites}).run(inputs))
      outputs[name] = values.values<float>();
    return outputs;
  }

  Variable constant(const Floats& values, const Shape& shape = {}) {
    return graph.constant(Tensor::from(values, shape));
  }
  Variable indices(const Integers& values) { return graph.constant(Tensor::from(values)); }

  Graph graph;
  const Dim rows = symbol("rows");
  const Tensor ones = Tensor::from(Floats(17, 1), {17, 1});  // Their bucket has 18 rows.
};

TEST_P(Corners, AFusedOpReadsStateAsItWasBeforeALaterWrite) {
  const Variable x = graph.input("x", f32, {1, 1}), old = scatter(graph.state("s", f32, {1, 1}), indices({0}), x);
  const Variable doubled = scale(old, 2);
  graph.output("y", doubled + scatter(old, indices({0}), scale(x, 10)));
  EXPECT_THAT(run({{"x", Tensor::from(Floats{1}, {1, 1})}}).at("y"), ElementsAre(12));
}

TEST_P(Corners, AnOutputOfStateIsTheVersionThatWasAskedFor) {
  const Variable x = graph.input("x", f32, {2}), old = scatter(graph.state("s", f32, {2}), indices({0, 1}), x);
  graph.output("second", slice(old, 0, 1, 2));
  graph.output("swapped", scatter(old, indices({1, 0}), old));
  const auto found = run({{"x", Tensor::from(Floats{1, 2})}});
  EXPECT_THAT(found.at("second"), ElementsAre(2));
  EXPECT_THAT(found.at("swapped"), ElementsAre(2, 1));
}

TEST_P(Corners, ANormWhoseScaleComesFromItsInputHasAGradient) {
  const Variable x = graph.input("x", f32, {3});
  graph.output("slope", gradients(sum(rms_norm(x, silu(x), 1e-5f)), {x})[0]);
  const std::map<std::string, Tensor> inputs{{"x", Tensor::from(Floats{1, -2, 3})}};
  EXPECT_THAT(run(inputs).at("slope"), Pointwise(FloatNear(1e-6f), run(inputs, false).at("slope")));
}

TEST_P(Corners, DropoutBeforeASelectionHasTheMaskOfItsGradient) {
  const Variable x = graph.input("x", f32, {2, 64}), y = select_rows(dropout(x, 0.5f), indices({1}));
  graph.output("y", y);
  graph.output("slope", slice(gradients(sum(y), {x})[0], 0, 1, 2));
  const auto found = run({{"x", Tensor::from(Floats(128, 1), {2, 64})}, {"random_key", Tensor::from(Integers{1, 2})}});
  EXPECT_EQ(found.at("y"), found.at("slope"));
}

TEST_P(Corners, AMaximumHasAGradientWhenItsRowsAreComputedAgain) {
  // Forward, the product and the activation are one kernel and round once. Backward, they are apart.
  const Variable x = graph.input("x", f16, {1, 1});
  Floats factors;
  for (int i = 0; i < 64; ++i) factors.push_back(0.3f + 0.01f * i);
  const Variable made = silu(linear(x, cast(constant(factors, {64, 1}), f16)));
  const Variable pooled = pool(made, pack_evenly(graph, 1, 1), Pooling::max);
  graph.output("normalized", unit_norm(pooled));
  graph.output("slope", gradients(sum(pooled), {x}, {.recompute = true})[0]);
  const std::map<std::string, Tensor> inputs{{"x", Tensor::from(Floats{1.37f}, {1, 1})}};
  EXPECT_THAT(run(inputs).at("slope"), Pointwise(FloatNear(0.1f), run(inputs, false).at("slope")));
}

TEST_P(Corners, IndicesMayBeOneRowOfATable) {
  const Variable lists = graph.constant(Tensor::from(Integers{0, 0, 2, 1}, {2, 2}));
  graph.output("y", gather(constant({5, 6, 7}, {3, 1}), gather(lists, graph.input("list", i32, {}))));
  EXPECT_THAT(run({{"list", Tensor::from(Integers{1}).reshape({})}}).at("y"), ElementsAre(7, 6));
}

TEST_P(Corners, AnInputThatIsNotReadStillGivesItsSize) {
  const Variable x = graph.input("x", f32, {rows, 1});
  graph.output("slope", gradients(sum(x), {x})[0]);
  EXPECT_EQ(run({{"x", ones}}).at("slope"), Floats(17, 1));
}

TEST_P(Corners, StateCannotShareASymbolWithAnInput) {
  graph.output("sum", graph.input("x", f32, {rows, 1}) + graph.state("kept", f32, {rows, 1}));
  const auto add = [&] { run({{"x", ones}}); };
  EXPECT_THAT(add, fails_with("state 'kept'", "input 'x'"));
}

TEST_P(Corners, ComputedWeightsOfALossLeaveOutSpareRows) {
  const Variable logits = broadcast(graph.input("x", f32, {rows, 1}), {rows, 2});
  graph.output("loss", cross_entropy(logits, broadcast(indices({0}), {rows}), broadcast(constant({1}), {rows})).loss);
  EXPECT_THAT(run({{"x", ones}}).at("loss"), ElementsAre(FloatNear(17 * std::log(2.f), 1e-4f)));
}

TEST_P(Corners, AComputedStartOfGradientsLeavesOutSpareRows) {
  const Variable bias = constant({1}), y = graph.input("x", f32, {rows, 1}) + bias;
  graph.output("slope", gradients(y, {bias}, {.start = y})[0]);
  EXPECT_THAT(run({{"x", ones}}).at("slope"), ElementsAre(34));
}

TEST_P(Corners, ComputedIndicesOfAScatterLeaveOutSpareRows) {
  const Variable targets = gather(indices({1, 2}), graph.input("choices", i32, {rows}));
  graph.output("s", scatter(graph.state("s", f32, {3}), targets, broadcast(constant({5}), {rows})));
  EXPECT_THAT(run({{"choices", Tensor::from(Integers(17, 1))}}).at("s"), ElementsAre(0, 0, 5));
}

TEST_P(Corners, ANormWithNoEpsilonKeepsSpareRowsFinite) {
  const Variable gain = constant({1}), y = rms_norm(graph.input("x", f32, {rows, 1}), gain, 0);
  graph.output("slope", gradients(y, {gain}, {.start = graph.input("start", f32, y.shape())})[0]);
  EXPECT_THAT(run({{"x", ones}, {"start", ones}}).at("slope"), ElementsAre(FloatNear(17, 1e-4f)));
}

TEST_P(Corners, AConstantThatIsReadTwiceIsFoldedOnce) {
  Variable sum = constant({1});
  for (int i = 0; i < 100; ++i) sum = scale(sum, 0.25f) + scale(sum, 0.75f);
  graph.output("y", graph.input("x", f32, {rows, 1}) * sum);
  EXPECT_THAT(run({{"x", ones}}).at("y"), Each(1));
}

TEST(Graph, OpsRefuseAnAbsentOperandThatTheyNeed) {
  Graph graph;
  const Variable x = graph.input("x", f32, {1, 2}), state = graph.state("s", f32, {1, 2});
  const Sequences one = pack_evenly(graph, 1, 1);
  EXPECT_THAT([&] { log_probability(x, {}); }, fails_with("needs indices"));
  EXPECT_THAT([&] { cross_attention(x, x, x, one, {}, {}); }, fails_with("needs the spans"));
  EXPECT_THAT([&] { cached_attention(x, x, x, {state, {}, one.first, {}}, {}); }, fails_with("needs values"));
  EXPECT_THAT([&] { start_sums(x, x, x, graph.state("sums", f32, {1, 6}), one, {}, 1); }, fails_with("needs the rows"));
}

TEST(Graph, MayBeTensOfThousandsOfOpsDeep) {
  Graph graph;
  const Variable x = graph.input("x", f32, {1, 1});
  Variable factor = graph.constant(Tensor::from(Floats{3})), y = x;
  for (int i = 0; i < 30'000; ++i) factor = relu(factor), y = relu(y);
  graph.output("y", select_rows(y * factor, graph.constant(Tensor::from(Integers{0}))));
  Program program = compile(graph, Context("cpu", {.threads = 1}));
  EXPECT_THAT(program.run({{"x", Tensor::from(Floats{2}, {1, 1})}}).at("y").values<float>(), ElementsAre(6));
}

TEST_P(Corners, MoreTokensThanKernelsCanCountAreRefused) {
  graph.output("y", pack_evenly(graph, rows, 1 << 30).positions);
  graph.input("x", f32, {rows, 1});
  EXPECT_THAT([&] { run({{"x", ones}}); }, fails_with("past the limit of 2147483647"));
}

WEFT_ON_EACH_DEVICE(Corners);

}  // namespace
}  // namespace weft::testing
