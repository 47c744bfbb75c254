// Runs a case in every way, and compares it with its float64 reference.
#include "tests/ops/trial.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace weft::testing {
namespace {

/// Of the relative L2 error: a few roundings in the type.
double tolerance(DType dtype) { return dtype == f32 ? 2e-6 : dtype == f16 ? 8e-4 : 6e-3; }

void expect_close(const std::vector<double>& found, const std::vector<double>& expected, double tolerance) {
  ASSERT_EQ(found.size(), expected.size());
  double squared_error = 0, squares = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    squared_error += (found[i] - expected[i]) * (found[i] - expected[i]);
    squares += expected[i] * expected[i];
  }
  // One wrong element among many would hide in the norm.
  const double typical = std::sqrt(squares / expected.size());
  for (size_t i = 0; i < found.size(); ++i)
    ASSERT_NEAR(found[i], expected[i], 10 * tolerance * (typical + std::abs(expected[i]))) << "at element " << i;
  EXPECT_LE(std::sqrt(squared_error), tolerance * std::sqrt(squares));
}

}  // namespace

Dim Trial::sized(const std::string& name, int64_t count) {
  sizes_[name] = count;
  return symbol(name);
}

Tensor Trial::random(const Shape& shape, double deviation, DType type) {
  std::uniform_real_distribution<float> uniform(-std::sqrt(3) * deviation, std::sqrt(3) * deviation);
  Tensor tensor(f32, shape);
  for (float& value : tensor.span<float>()) value = uniform(generator_);
  return tensor.to(type);
}

Given Trial::feed(const Tensor& values, const Dims& shape) {
  const std::string name = "input" + std::to_string(inputs_.size());
  inputs_[name] = values;
  return {graph.input(name, values.dtype, shape), values.values<double>(), values.width()};
}

Given Trial::input(const Dims& shape, double deviation) {
  return feed(random(shape.resolve(sizes_), deviation, dtype), shape);
}

Given Trial::parameter(const Shape& shape, double deviation, std::optional<DType> type) {
  const Tensor values = random(shape, deviation, type.value_or(dtype));
  return {graph.constant(values), values.values<double>(), values.width()};
}

Given Trial::integers(const std::vector<int32_t>& values, const Dims& shape) {
  return feed(Tensor::from(values, shape.resolve(sizes_)), shape);
}

Sequences Trial::sequences(const std::vector<int32_t>& lengths, const std::string& name) {
  const Dim tokens = sized(name, std::accumulate(lengths.begin(), lengths.end(), 0));
  return pack(integers(lengths, {sized("sequences", std::ssize(lengths))}), tokens);
}

void Trial::expect_rows(Variable output, const std::function<Row(int64_t)>& row) {
  const std::string name = "output" + std::to_string(expected_.size());
  graph.output(name, output);
  const TensorView view{.shape = output.shape().resolve(sizes_)};
  for (int64_t index = 0; index < view.rows(); ++index)
    std::ranges::copy(row(index), std::back_inserter(expected_[name]));
}

void Trial::expect(Variable output, const std::function<double(int64_t, int64_t)>& element) {
  const int64_t width = TensorView{.shape = output.shape().resolve(sizes_)}.width();
  expect_rows(output, [&](int64_t index) {
    Row row(width);
    for (int64_t column = 0; column < width; ++column) row[column] = element(index, column);
    return row;
  });
}

void Trial::check(const Context& context, const ExecutorOptions& options) {
  ASSERT_FALSE(expected_.empty());
  Program program = compile(graph, context, {}, options);
  const auto first = program.run(inputs_);
  for (const auto& [name, expected] : expected_) {
    SCOPED_TRACE(name);
    expect_close(first.at(name).values<double>(), expected, first.at(name).dtype == i32 ? 0 : tolerance(dtype));
  }
  for (int repeat = 0; repeat < (context.device().is_cuda() ? 2 : 0); ++repeat)
    for (const auto& [name, values] : program.run(inputs_))
      EXPECT_EQ(std::memcmp(values.data, first.at(name).data, values.bytes()), 0) << name << " changed in a later run";
}

void OpTest::check(const std::function<void(Trial&)>& build) const {
  const Context tuned(device(), {.threads = 2}), general(device(), {.threads = 1, .general_kernels = true});
  for (const DType dtype : {f32, f16, bf16}) {
    SCOPED_TRACE(to_string(dtype));
    Trial trial(dtype);
    build(trial);
    trial.check(tuned, {.arena = ArenaMode::poisoned});
    if (on_gpu()) trial.check(tuned, {.arena = ArenaMode::separate});
    SCOPED_TRACE("with general kernels and no rewrites");
    trial.check(general, {.rewrites = false, .arena = ArenaMode::separate});
  }
}

WEFT_ON_EACH_DEVICE(OpTest);

}  // namespace weft::testing
