// The edges of the CPU's tiles and blocks, and what its kernels promise beyond accuracy.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "tests/ops/matrices.h"
#include "tests/support/errors.h"
#include "weft/runtime/instruction_set.h"

namespace weft::testing {
namespace {

Tensor random_values(const Shape& shape, int seed) {
  std::mt19937 generator(seed);
  Tensor values(f32, shape);
  for (float& value : values.span<float>()) value = std::normal_distribution<float>()(generator);
  return values;
}

/// As a checkpoint's header may leave it.
Tensor at_odd_address(const Tensor& values, DType dtype) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(1 + values.elements() * size_of(dtype));
  Tensor moved({bytes->data() + 1, dtype, values.shape}, bytes);
  convert(values, moved);
  return moved;
}

TEST(CpuKernels, StayWithinTheNamedInstructionSet) {
  const char* limit = std::getenv("WEFT_MAX_CPU");
  auto set = InstructionSet::avx512_vnni;
  while (limit && to_string(set) != limit) set = static_cast<InstructionSet>(static_cast<int>(set) - 1);
  EXPECT_LE(instruction_set(), set);
  RecordProperty("instruction_set", to_string(instruction_set()));
}

TEST(CpuKernels, MultiplyAnyShapeInEitherOrder) {
  std::mt19937 generator(1);
  const auto up_to = [&](int64_t most) -> int64_t { return 1 + generator() % most; };
  const Context context("cpu", {.threads = 3});
  for (int round = 0; round < 42; ++round) {
    const Sizes n = round % 14 == 13 ? Sizes{190 + up_to(400), up_to(20), up_to(70)}
                                     : Sizes{1 + round % 14, up_to(round % 4 ? 40 : 900), up_to(140)};
    Trial t(std::array{f32, f16, bf16}[round % 3]);
    SCOPED_TRACE(to_string(Shape{n.rows, n.in, n.out}) + to_string(t.dtype));
    const Given x = t.input({n.rows, n.in}), residual = t.input({n.rows, n.out}), bias = t.parameter({n.out});
    for (const bool constant : {true, false})
      for (const bool transposed : {false, true}) {
        const Shape shape = transposed ? Shape{n.in, n.out} : Shape{n.out, n.in};
        const double deviation = 1 / std::sqrt(n.in);
        const Given stored = constant ? t.parameter(shape, deviation) : t.input(Dims(shape), deviation);
        Given weight{transposed ? transpose(stored) : stored.variable, stored.values, n.in};
        for (int64_t i = 0; transposed && i < n.out * n.in; ++i) weight.values[i] = stored(i % n.in, i / n.in);
        const Matrix y = product(matrix(x), weight);
        t.expect(linear(copy_of(x), weight, bias) + residual,
                 [&](auto r, auto c) { return y(r, c) + bias[c] + residual(r, c); });
      }
    t.check(context, {.arena = ArenaMode::poisoned});
  }
}

TEST(CpuKernels, GiveARowTheSameBitsInAnyBatchOnAnyNumberOfThreads) {
  constexpr int64_t rows = 230, in = 784, out = 100;
  Graph graph;
  const Variable x = graph.input("x", f32, {symbol("rows"), in});
  graph.output("y", unit_norm(gelu(linear(x, graph.constant(random_values({out, in}, 1))))));
  const Tensor input = random_values({rows, in}, 2);
  for (const Quantization kind : {Quantization::none, Quantization::int8}) {
    const auto run = [&](int threads, int64_t begin) {
      Program program = compile(graph, Context("cpu", {.threads = threads}), {}, {.quantize = kind});
      const Tensor y = program.run({{"x", input.slice(0, begin, rows)}}).at("y");
      return y.slice(0, y.rows() - 1, y.rows()).values<float>();
    };
    const std::vector<float> alone = run(1, rows - 1);
    EXPECT_EQ(run(2, rows - 4), alone);
    EXPECT_EQ(run(7, 0), alone);
  }
}

TEST(CpuKernels, FinalWeightsKeepTheirTypeAndGiveTheSameBits) {
  constexpr int64_t width = 64;
  Graph graph;
  const auto matrix = [&](std::string_view name) { return graph.parameter(name, f32, {width, width}); };
  const Variable x = gather(matrix("table"), graph.input("ids", i32, {3}));
  graph.output("y", matmul(linear(x, matrix("first")) * linear(x, matrix("second")), matrix("last")));
  const Tensor ids = Tensor::from(std::vector<int32_t>{5, 63, 0});
  for (const DType stored : {f32, f16, bf16}) {
    Weights weights;
    for (int seed = 0; const char* name : {"table", "first", "second", "last"})
      weights.add(name, at_odd_address(random_values({width, width}, ++seed), stored));
    Program wide = compile(graph, Context("cpu"), weights);
    weights.set_final(true);
    Program narrow = compile(graph, Context("cpu"), weights);
    EXPECT_EQ(narrow.run({{"ids", ids}}).at("y").values<float>(), wide.run({{"ids", ids}}).at("y").values<float>());
    EXPECT_EQ(narrow.executor().memory().weights, 3 * width * width * size_of(stored));
    const Tensor outside = Tensor::from(std::vector<int32_t>{5, 64, 0});
    EXPECT_THAT([&] { narrow.run({{"ids", outside}}); }, fails_with("index 64 is outside"));
    EXPECT_THAT([&] { weights.replace({}); }, fails_with("final"));
  }
}

TEST(CpuKernels, ActivationsHoldOverTheWholeRangeOfFloats) {
  std::vector<float> inputs;
  for (float size = 1e-20f; size < 1e12f; size *= 1.1f) inputs.insert(inputs.end(), {size, -size});
  inputs.push_back(NAN);
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const std::map<Activation, std::function<double(double)>> exact{
      {Activation::gelu, exact_gelu},
      {Activation::silu, [&](double x) { return x * sigmoid(x); }},
      {Activation::sigmoid, sigmoid},
      {Activation::tanh, [](double x) { return std::tanh(x); }}};
  for (const auto& [kind, function] : exact) {
    Graph graph;
    graph.output("y", activate(graph.input("x", f32, {std::ssize(inputs)}), kind));
    const auto found = compile(graph, Context("cpu")).run({{"x", Tensor::from(inputs)}}).at("y").values<float>();
    for (size_t i = 0; i + 1 < inputs.size(); ++i) {
      const double expected = function(inputs[i]), floor = kind == Activation::tanh ? 0 : 1;
      EXPECT_NEAR(found[i], expected, 1e-6 * (floor + std::abs(expected))) << to_string(kind) << " of " << inputs[i];
    }
    EXPECT_TRUE(std::isnan(found.back()));
  }
}

/// Elements that lie apart are converted one at a time, by Eigen.
TEST(Convert, VectorsRoundAsSingleElementsDo) {
  std::vector<float> values;
  for (uint32_t high = 0; high < 1 << 16; high += 3)
    for (const uint32_t low : {0x0000, 0x0fff, 0x1000, 0x3000, 0x7fff, 0x8000, 0x8001})
      values.push_back(std::bit_cast<float>(high << 16 | low));
  const auto one_at_a_time = [](const Tensor& from, DType type) {
    Tensor apart = Tensor(type, {from.elements(), 2}).transpose(0, 1).slice(0, 0, 1);
    convert(from.reshape({1, from.elements()}), apart);
    return apart;
  };
  const auto same = [](double a, double b) {
    return (a == b && std::signbit(a) == std::signbit(b)) || (a != a && b != b);
  };
  for (const DType first : {f32, f16, bf16})
    for (const DType second : {f32, f16, bf16}) {
      const Tensor from = Tensor::from(values).to(first);
      EXPECT_TRUE(
          std::ranges::equal(from.to(second).values<double>(), one_at_a_time(from, second).values<double>(), same))
          << to_string(first) << " to " << to_string(second);
    }
}

}  // namespace
}  // namespace weft::testing
