// Runs a case in every way, and compares it with its float64 reference.
#include "tests/ops/trial.h"
#include "weft/ops/training/differentiate.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace weft::testing {
namespace {

constexpr double nudge = 1e-7;
/// The least slope that a difference of float64 values near 1 can show.
constexpr double resolution = std::numeric_limits<double>::epsilon() / nudge;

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

Given Trial::fixed(const Tensor& values, const Dims& shape) {
  const std::string name = "input" + std::to_string(inputs_.size());
  inputs_[name] = values;
  return {graph.input(name, values.dtype, shape), values.values<double>(), values.width()};
}

Given Trial::varying(Given given) {
  Slope& slope = slopes_.emplace_back(Slope{given.variable, std::vector<double>(given.values.size())});
  std::minstd_rand signs(slopes_.size());
  for (size_t i = 0; i < given.values.size(); ++i) {
    slope.direction[i] = signs() >> 16 & 1 ? 1 : -1;
    if (std::ssize(slopes_) == nudged_ + 1) given.values[i] += nudge * slope.direction[i];
  }
  return given;
}

Given Trial::input(const Tensor& values, const Dims& shape) { return varying(fixed(values.to(dtype), shape)); }

Given Trial::input(const Dims& shape, double deviation) {
  return input(random(shape.resolve(sizes_), deviation, f32), shape);
}

Given Trial::parameter(const Shape& shape, double deviation, std::optional<DType> type) {
  const Tensor values = random(shape, deviation, type.value_or(dtype));
  return varying({graph.constant(values), values.values<double>(), values.width()});
}

Given Trial::integers(const std::vector<int32_t>& values, const Dims& shape) {
  return fixed(Tensor::from(values, shape.resolve(sizes_)), shape);
}

Sequences Trial::sequences(const std::vector<int32_t>& lengths, const std::string& name) {
  const Dim tokens = sized(name, std::accumulate(lengths.begin(), lengths.end(), 0));
  return pack(integers(lengths, {sized("sequences", std::ssize(lengths))}), tokens);
}

Mask Trial::mask_of(const DropoutSite& site) {
  const std::vector<int32_t> key{42, 3};
  inputs_[std::string(random_key_input)] = Tensor::from(key);
  return site.mask(key.data());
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

void Trial::expect_gradients(const std::function<void(Trial&)>& build) {
  std::vector<Variable> variables;
  for (const Slope& slope : slopes_) variables.push_back(slope.variable);
  std::vector<Variable> totals(variables.size());
  std::map<std::string, Given> blend;
  for (const auto& [name, output] : std::vector(graph.outputs())) {
    if (output.dtype() == i32) continue;
    blend[name] = fixed(random(output.shape().resolve(sizes_), 1, output.dtype()), output.shape());
    for (size_t i = 0; const Variable found : gradients(output, variables, {.start = blend[name]})) {
      if (found) totals[i] = totals[i] ? totals[i] + found : found;
      ++i;
    }
  }

  for (int i = 0; i < std::ssize(slopes_); ++i) {
    if (!totals[i]) continue;
    graph.output("gradient" + std::to_string(i), totals[i]);
    Trial moved(dtype, i);
    build(moved);
    double change = 0;
    for (const auto& [name, weights] : blend) {
      const double *before = expected_[name].data(), *after = moved.expected_[name].data();
      for (const double weight : weights.values) change += weight * (*after++ - *before++);
    }
    slopes_[i].expected = change / nudge;
  }
}

void Trial::check(const Context& context, ExecutorOptions options) {
  ASSERT_FALSE(expected_.empty());
  options.quantize = quantize;
  Program program = compile(graph, context, {}, options);
  const auto first = program.run(inputs_);
  for (const auto& [name, expected] : expected_) {
    SCOPED_TRACE(name);
    expect_close(first.at(name).values<double>(), expected,
                 first.at(name).dtype == i32 ? 0 : tolerance(dtype) + further_error);
  }
  for (size_t i = 0; i < slopes_.size(); ++i) {
    if (!slopes_[i].expected) continue;
    // An error of length e shows along a random direction as about e; a gradient goes through more roundings than a
    // value.
    const auto found = first.at("gradient" + std::to_string(i)).values<double>();
    const double length = std::sqrt(std::inner_product(found.begin(), found.end(), found.begin(), 0.0));
    EXPECT_NEAR(std::inner_product(found.begin(), found.end(), slopes_[i].direction.begin(), 0.0), *slopes_[i].expected,
                8 * tolerance(dtype) * length + resolution)
        << "the gradient of random tensor " << i;
  }
  for (int repeat = 0; repeat < (context.device().is_cuda() ? 2 : 0); ++repeat)
    for (const auto& [name, values] : program.run(inputs_))
      EXPECT_EQ(std::memcmp(values.data, first.at(name).data, values.bytes()), 0) << name << " changed in a later run";
}

void OpTest::check(const std::function<void(Trial&)>& build, bool gradients) const {
  const Context tuned(device(), {.threads = 2}), general(device(), {.threads = 1, .general_kernels = true});
  for (const DType dtype : {f32, f16, bf16}) {
    SCOPED_TRACE(to_string(dtype));
    Trial trial(dtype);
    build(trial);
    if (gradients) trial.expect_gradients(build);
    trial.check(tuned, {.arena = ArenaMode::poisoned});
    if (on_gpu()) trial.check(tuned, {.arena = ArenaMode::separate});
    SCOPED_TRACE("with general kernels and no rewrites");
    trial.check(general, {.rewrites = false, .arena = ArenaMode::separate});
  }
}

WEFT_ON_EACH_DEVICE(OpTest);

}  // namespace weft::testing
