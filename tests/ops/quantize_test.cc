// Quantized products against the same arithmetic in float64, and which products the rules choose.
#include <algorithm>
#include <cmath>

#include "tests/ops/matrices.h"
#include "weft/ops/matmul/kernels.h"
#include "weft/ops/quantize/codes.h"
#include "weft/ops/rewrites.h"

namespace weft::testing {
namespace {

// For scale: e4m3 moves a product by about 4e-2, and int8 by 4e-3.
/// Hopper's fp8 sums keep about 14 bits, and a norm's last bit now and then tips a value to the next code.
constexpr double fp8_error = 2e-3;

double nearest_e4m3(double value) {
  const double step = std::ldexp(1, std::max(std::ilogb(value), -6) - 3);
  return std::clamp(std::nearbyint(value / step) * step, -448.0, 448.0);
}

double fp8_scale(double bound) { return bound == 0 ? 1 : std::ldexp(1, std::ilogb(bound) - 7); }

double scale_of_row(const Matrix& x, int64_t row) {
  const double* values = &x.values[row * x.width];
  return fp8_scale(std::sqrt(dot(values, values, x.width)));
}

Matrix in_fp8(Matrix x, const std::function<double(int64_t row)>& scale_of) {
  for (int64_t row = 0; row < x.rows; ++row) {
    const double scale = scale_of(row);
    for (double& value : std::span(x.values).subspan(row * x.width, x.width))
      value = nearest_e4m3(value / scale) * scale;
  }
  return x;
}

Matrix in_fp8(const Matrix& x) {
  return in_fp8(x, [&](int64_t row) { return scale_of_row(x, row); });
}

Given in_fp8(Given weight) {
  weight.values = in_fp8(matrix(weight)).values;
  return weight;
}

/// The quotients are in float32, so that those near a half fall to the same side.
Given in_int8(Given weight) {
  for (size_t start = 0; start < weight.values.size(); start += weight.width) {
    const std::span row = std::span(weight.values).subspan(start, weight.width);
    const float scale = static_cast<float>(std::max(std::ranges::max(row), -std::ranges::min(row))) / 127;
    for (double& value : row) value = std::nearbyint(static_cast<float>(value) / scale) * double{scale};
  }
  return weight;
}

/// The CPU codes each run of activations as if it were a row of weights.
Matrix in_int8_runs(Matrix x) {
  for (auto next = x.values.begin(); next != x.values.end();) {
    const int64_t length = std::min(cpu::CodedRun::length, x.width - (next - x.values.begin()) % x.width);
    next = std::ranges::copy(in_int8({{}, {next, next + length}, length}).values, next).out;
  }
  return x;
}

Matrix rounded(Matrix x, DType dtype) {
  x.values = Tensor::from(x.values).to(f32).to(dtype).values<double>();
  return x;
}

/// Rows of different sizes, so that a scale in the wrong place shows.
Tensor uneven(int64_t rows, int64_t width, double size) {
  std::minstd_rand random(rows + 3 * width);
  Tensor values(f32, {rows, width});
  for (int64_t i = 0; float& value : values.span<float>())
    value = size * (1 + i++ / width % 7) * (random() % 4001 / 8000.0 - 0.25);
  return values;
}

Given weight_of(Trial& t, int64_t out, int64_t in, double size = 1) {
  const Tensor values = uneven(out, in, size * 1.5 / std::sqrt(in)).to(t.dtype);
  return {t.graph.constant(values), values.values<double>(), in};
}

/// Gives a product a later layer, so that it is no head.
Variable inner(Variable x) {
  x.graph().output("later" + std::to_string(x.id()), unit_norm(x));
  return x;
}

void expect_int8_products(Trial& t, Sizes n) {
  t.quantize = Quantization::int8_weights;
  const Given x = t.input({t.sized("rows", n.rows), n.in}), residual = t.input({symbol("rows"), n.out});
  const Given gain = t.parameter({n.in}), shift = t.parameter({n.in}), bias = t.parameter({n.out});
  const Given weight = in_int8(weight_of(t, n.out, n.in)), up = in_int8(weight_of(t, n.out, n.in, -0.7));
  const Matrix y = product(matrix(x), weight);
  t.expect(linear(copy_of(x), weight, bias) + residual,
           [&](auto r, auto c) { return y(r, c) + bias[c] + residual(r, c); });
  t.expect(inner(cast(linear(copy_of(x), weight), f32)), [&](auto r, auto c) { return y(r, c); });

  const Matrix layer = normalized(matrix(x), gain, &shift), z = product(layer, weight);
  const Variable kept = layer_norm(copy_of(x), gain, shift, eps);
  t.expect(kept, [&](auto r, auto c) { return layer(r, c); });
  t.expect(inner(gelu(linear(kept, weight, bias))), [&](auto r, auto c) { return exact_gelu(z(r, c) + bias[c]); });

  const Matrix rms = normalized(matrix(x), gain, nullptr), gates = product(rms, weight), values = product(rms, up);
  const Variable input = rms_norm(x, gain, eps);
  t.expect(inner(gelu(linear(input, weight, bias)) * linear(input, up, bias)),
           [&](auto r, auto c) { return exact_gelu(gates(r, c) + bias[c]) * (values(r, c) + bias[c]); });
}

void expect_fp8_products(Trial& t, Sizes n) {
  t.quantize = Quantization::fp8, t.further_error = fp8_error;
  const Dim rows = t.sized("rows", n.rows);
  const Given x = t.input(uneven(n.rows, n.in, 2), {rows, n.in}), residual = t.input({rows, n.out});
  const Given gain = t.parameter({n.in}), shift = t.parameter({n.in}), bias = t.parameter({n.out});
  const Given weight = in_fp8(weight_of(t, n.out, n.in));

  const Matrix layer = normalized(matrix(x), gain, &shift), y = product(in_fp8(rounded(layer, t.dtype)), weight);
  const Variable kept = layer_norm(copy_of(x), gain, shift, eps);
  t.expect(kept, [&](auto r, auto c) { return layer(r, c); });
  t.expect(inner(linear(kept, weight)), [&](auto r, auto c) { return y(r, c); });
  t.expect(linear(layer_norm(x, gain, shift, eps), weight, bias) + residual,
           [&](auto r, auto c) { return y(r, c) + bias[c] + residual(r, c); });
  if (n.out < 1024) return;
  const Matrix z = product(in_fp8(matrix(x)), weight);
  t.expect(inner(linear(x, weight, bias)), [&](auto r, auto c) { return z(r, c) + bias[c]; });
}

/// Rows of three sizes, whose elements are their size times one of `levels`.
Tensor coarse(int64_t rows, int64_t width, double size, const std::vector<int>& levels) {
  std::minstd_rand random(rows + width);
  Tensor values(f32, {rows, width});
  for (int64_t i = 0; float& value : values.span<float>())
    value = std::ldexp(size, i++ / width % 3) * levels[random() % levels.size()];
  return values;
}

/// `n.out` is the hidden width. The first factors have so few bits that Hopper's sums are exact, since their errors
/// would tip hidden values to other codes. The GELUs' last bits do so too, but only among millions.
void expect_fp8_mlps(Trial& t, Sizes n) {
  t.quantize = Quantization::fp8, t.further_error = fp8_error;
  const Given x = t.input(coarse(n.rows, n.in, 0.125, {-1, 1}), {t.sized("rows", n.rows), n.in});
  const Tensor whole = coarse(n.out, n.in, 0x1p-5, {-3, -2, -1, 0, 1, 2, 3});
  const Given first{t.graph.constant(whole, t.dtype), whole.values<double>(), n.in};
  const Given ones{{}, std::vector(n.in, 1.0), n.in}, bias = t.parameter({n.out}, 0.3);
  const Given second = in_fp8(weight_of(t, n.in, n.out));
  const Matrix input = rounded(normalized(matrix(x), ones, nullptr), t.dtype), z = product(in_fp8(input), first);

  const Matrix weights = matrix(first);
  double largest_scale = 0, largest_bias = 0;
  for (int64_t feature = 0; feature < n.out; ++feature) {
    largest_scale = std::max(largest_scale, scale_of_row(weights, feature));
    largest_bias = std::max(largest_bias, std::abs(bias[feature]));
  }
  const auto expect_mlp = [&](Variable (*activation)(Variable), double (*reference)(double)) {
    Matrix hidden = z;
    for (size_t i = 0; i < z.values.size(); ++i) hidden.values[i] = reference(z.values[i] + bias[i % n.out]);
    const auto scale = [&](int64_t row) {
      return fp8_scale(256 * scale_of_row(input, row) * 256 * largest_scale + largest_bias);
    };
    const Matrix y = product(in_fp8(hidden, scale), second);
    t.expect(inner(linear(activation(linear(rms_norm(x, {}, eps), first, bias)), second)),
             [&](auto r, auto c) { return y(r, c); });
  };
  expect_mlp(relu, [](double v) { return std::max(v, 0.0); });
  if (n.rows > 1000) return;
  expect_mlp(gelu, exact_gelu);
  expect_mlp([](Variable v) { return activate(v, Activation::gelu_tanh); },
             [](double v) { return v / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))); });
}

class Quantized : public OpTest {
 protected:
  /// The sizes for the GPU are there to reach its kernels, and would only make the CPU's run long.
  void check_each(void (*expect)(Trial&, Sizes), std::vector<Sizes> cases, const std::vector<Sizes>& for_gpu) const {
    if (on_gpu()) cases.insert(cases.end(), for_gpu.begin(), for_gpu.end());
    for (const Sizes n : cases) {
      SCOPED_TRACE(to_string(Shape{n.rows, n.in, n.out}));
      check([&](Trial& t) { expect(t, n); });
    }
  }

  bool lacks_fp8() const { return on_gpu() && Context(device()).gpu().capability != 90; }
};

TEST_P(Quantized, Int8WeightsServeFewRowsOfAnyDepth) {
  check_each(expect_int8_products, {{1, 16, 41}, {3, 528, 40}, {13, 784, 24}},
             {{8, 1040, 18}, {2, 2064, 24}, {30, 4368, 16}});
}

TEST_P(Quantized, Int8WeightsServeManyRows) { check_each(expect_int8_products, {{70, 48, 72}}, {{400, 80, 136}}); }

TEST_P(Quantized, Int8WeightsStream) {
  check_each(expect_int8_products, {{9, 1040, 8}}, {{60, 80, 9001}, {40, 2064, 504}});
}

TEST_P(Quantized, Fp8ProductsTakeTheirCodesFromANorm) {
  if (lacks_fp8()) GTEST_SKIP();
  check_each(expect_fp8_products, {{1, 16, 16}, {70, 144, 80}, {5, 48, 1040}}, {{3, 16400, 16}, {130, 1040, 208}});
}

TEST_P(Quantized, Fp8ProductsHaveRaggedTiles) {
  if (lacks_fp8()) GTEST_SKIP();
  check_each(expect_fp8_products, {{129, 16, 208}}, {{4500, 32, 144}, {6400, 16, 272}, {25300, 16, 16}});
}

TEST_P(Quantized, Fp8MlpsCodeTheirHiddenLayer) {
  if (lacks_fp8()) GTEST_SKIP();
  check_each(expect_fp8_mlps, {{3, 64, 208}, {70, 144, 272}}, {{20000, 16, 144}});
}

TEST_P(Quantized, RowsKeepToThemselves) {
  if (lacks_fp8()) GTEST_SKIP();
  constexpr int64_t width = 64;
  Graph graph;
  const Variable x = graph.input("x", f16, {symbol("rows"), width});
  const Variable hidden = relu(linear(x, graph.constant(uneven(1024, width, 0.1), f16)));
  graph.output("y", x + linear(hidden, graph.constant(uneven(width, 1024, 0.1), f16)));
  Program program = compile(graph, Context(device()), {}, {.quantize = Quantization::fp8});
  const Tensor input = uneven(4, width, 1);
  const auto before = program.run({{"x", input}}).at("y").values<float>();
  const std::span<float> values = input.span<float>();
  values[width] = 1000, values[2 * width] = NAN;
  std::ranges::fill(values.last(width), 0);
  const auto after = program.run({{"x", input}}).at("y").values<float>();
  for (int64_t i = 0; i < width; ++i) {
    EXPECT_EQ(after[i], before[i]);
    EXPECT_TRUE(std::isfinite(after[width + i]));
    EXPECT_TRUE(std::isnan(after[2 * width + i]));
    EXPECT_EQ(after[3 * width + i], 0);
  }
}

TEST_P(Quantized, OnlyTheCodesOfAWeightAreKept) {
  constexpr int64_t width = 1024;
  Graph graph;
  const Variable x = graph.input("x", f16, {1, width});
  graph.output("y", x + linear(x, graph.constant(uneven(width, width, 1), f16)));
  for (const Quantization kind : {Quantization::int8, Quantization::fp8}) {
    if (kind == Quantization::fp8 && lacks_fp8()) continue;
    EXPECT_EQ(compile(graph, Context(device()), {}, {.quantize = kind}).executor().memory().weights,
              width * (width + sizeof(float)));
  }
}

WEFT_ON_EACH_DEVICE(Quantized);

TEST(CpuKernels, Int8MultipliesTheCodesOfBothFactors) {
  const Context context("cpu", {.threads = 3});
  for (const Sizes n : {Sizes{1, 16, 41}, {2, 80, 64}, {3, 1584, 70}, {9, 272, 130}, {11, 48, 8}, {200, 32, 72}})
    for (const DType dtype : {f32, bf16}) {
      SCOPED_TRACE(to_string(Shape{n.rows, n.in, n.out}) + to_string(dtype));
      Trial t(dtype);
      t.quantize = Quantization::int8;
      const Given x = t.input(uneven(n.rows, n.in, 2), {t.sized("rows", n.rows), n.in});
      const Given weight = in_int8(weight_of(t, n.out, n.in)), bias = t.parameter({n.out});
      const Given residual = t.input({symbol("rows"), n.out});
      const Matrix y = product(in_int8_runs(matrix(x)), weight);
      t.expect(linear(x, weight, bias) + residual, [&](auto r, auto c) { return y(r, c) + bias[c] + residual(r, c); });
      t.expect(inner(gelu(linear(copy_of(x), weight))), [&](auto r, auto c) { return exact_gelu(y(r, c)); });
      t.check(context, {.arena = ArenaMode::poisoned});
    }
}

TEST(CpuKernels, Int8RowsKeepToThemselves) {
  constexpr int64_t width = 80;
  Graph graph;
  const Variable x = graph.input("x", f32, {4, width});
  graph.output("y", x + linear(x, graph.constant(uneven(width, width, 0.1))));
  Program program = compile(graph, Context("cpu"), {}, {.quantize = Quantization::int8});
  const Tensor input = uneven(4, width, 1);
  const auto before = program.run({{"x", input}}).at("y").values<float>();
  const std::span<float> values = input.span<float>();
  values[width] = INFINITY, values[2 * width + 70] = NAN;
  std::ranges::fill(values.last(width), 0);
  const auto after = program.run({{"x", input}}).at("y").values<float>();
  for (int64_t i = 0; i < width; ++i) {
    EXPECT_EQ(after[i], before[i]);
    EXPECT_FALSE(std::isfinite(after[width + i]));
    EXPECT_TRUE(std::isnan(after[2 * width + i]));
    EXPECT_EQ(after[3 * width + i], 0);
  }
}

TEST(Fp8, RoundsToTheNearestCodeAndTiesToEven) {
  for (int code = 0; code < 0x7e; ++code) {
    const float low = fp8::decode(code), high = fp8::decode(code + 1), middle = (low + high) / 2;
    EXPECT_EQ(low, code < 8 ? std::ldexp(code, -9) : std::ldexp(8 + code % 8, code / 8 - 10));
    EXPECT_EQ(fp8::encode(std::nextafter(middle, low)), code);
    EXPECT_EQ(fp8::encode(middle), code + code % 2);
    EXPECT_EQ(fp8::decode(fp8::encode(-std::nextafter(middle, high))), -high);
  }
  EXPECT_EQ(fp8::decode(fp8::encode(1e9)), 448);
  EXPECT_TRUE(std::isnan(fp8::decode(fp8::encode(NAN))));
}

/// The products of pre-norm blocks, and of a head after them.
std::vector<std::string> products_of(Quantization kind, int64_t width, bool causal, int blocks = 1) {
  Graph graph;
  const Tensor zeros = Tensor::from(std::vector<float>(3 * width * width));
  const auto dense = [&](Variable x, int64_t size) {
    return linear(x, graph.constant(zeros.slice(0, 0, size * x.width()).reshape({size, x.width()})));
  };
  Variable x = graph.input("x", f32, {4, width});
  for (int block = 0; block < blocks; ++block) {
    const auto parts = split(dense(rms_norm(x, {}, eps), 3 * width), -1, {width, width, width});
    const AttentionOptions options{.heads = width / 16, .causal = causal};
    x = x + dense(attention(parts[0], parts[1], parts[2], pack_evenly(graph, 1, 4), options), width);
    x = x + dense(gelu(dense(rms_norm(x, {}, eps), 32)), width);
  }
  graph.output("logits", dense(rms_norm(x, {}, eps), 16));

  fuse(graph, kind);
  std::vector<std::string> names;
  for (const Node* node : graph.schedule())
    if (const std::string name = node->op->name(); name.find("matmul") != name.npos) names.push_back(name);
  return names;
}

TEST(QuantizingRules, LeaveWhatCostsAccuracyOrGainsNothing) {
  using Names = std::vector<std::string>;
  const std::string first = "fp8 matmul + gelu + to_fp8";
  EXPECT_EQ(products_of(Quantization::fp8, 64, false), (Names{"fp8 matmul", "matmul", first, "fp8 matmul", "matmul"}));
  Names decoder;
  for (int block = 0; block < 3; ++block)
    decoder.insert(decoder.end(), {"matmul", "matmul", "matmul + gelu", "matmul"});
  decoder.insert(decoder.end(), {"matmul", "fp8 matmul", first, "fp8 matmul", "matmul"});
  EXPECT_EQ(products_of(Quantization::fp8, 1024, true, 4), decoder);
  EXPECT_EQ(products_of(Quantization::int8, 64, true),
            (Names{"int8 matmul", "int8 matmul", "int8 matmul + gelu", "int8 matmul", "matmul"}));
  EXPECT_EQ(products_of(Quantization::int8, 2048, true).back(), "int8 matmul");
}

}  // namespace
}  // namespace weft::testing
