// Shapes that reach each of Weft's own kernels for products, and their edges.
#include <algorithm>
#include <cmath>

#include "tests/ops/matrices.h"

namespace weft::testing {
namespace {

void expect_each_epilogue(Trial& t, Sizes n) {
  SCOPED_TRACE(to_string(Shape{n.rows, n.in, n.out}));
  const Dim rows = t.sized("rows", n.rows);
  const Given x = t.input({rows, n.in}), residual = t.input({rows, n.out});
  const Given weight = t.parameter({n.out, n.in}, 1 / std::sqrt(n.in)), bias = t.parameter({n.out});
  const Matrix y = product(matrix(x), weight);
  t.expect(linear(x, weight), [&](auto r, auto c) { return y(r, c); });
  t.expect(gelu(linear(copy_of(x), weight, bias)), [&](auto r, auto c) { return exact_gelu(y(r, c) + bias[c]); });
  t.expect(linear(copy_of(x), weight, bias) + residual,
           [&](auto r, auto c) { return y(r, c) + bias[c] + residual(r, c); });
  if (n.rows > 256) return;
  t.expect(cast(linear(copy_of(x), weight, bias), f32), [&](auto r, auto c) { return y(r, c) + bias[c]; });
  // A weight that a kernel has just written must not be loaded early.
  const Given fresh = t.input({n.out, n.in}, 1 / std::sqrt(n.in));
  const Matrix z = product(matrix(x), fresh);
  t.expect(relu(linear(copy_of(x), copy_of(fresh))) + residual,
           [&](auto r, auto c) { return std::max(z(r, c), 0.0) + residual(r, c); });
}

void expect_norms_and_gates(Trial& t, Sizes n) {
  SCOPED_TRACE(to_string(Shape{n.rows, n.in, n.out}));
  const Given x = t.input({t.sized("rows", n.rows), n.in}), offset = t.input({symbol("rows"), 1});
  const Given gain = t.parameter({n.in}), shift = t.parameter({n.in}), bias = t.parameter({n.out});
  const Given weight = t.parameter({n.out, n.in}, 0.5 / std::sqrt(n.in));
  const Given up = t.parameter({n.out, n.in}, 0.5 / std::sqrt(n.in));

  Matrix moved = matrix(x);  // So that the means are far from zero.
  for (size_t i = 0; i < moved.values.size(); ++i) moved.values[i] += offset[i / n.in];
  const Matrix layer = normalized(moved, gain, &shift), y = product(layer, weight);
  const Variable kept = layer_norm(copy_of(x + offset), gain, shift, eps);
  t.expect(kept, [&](auto r, auto c) { return layer(r, c); });
  t.expect(cast(linear(kept, weight, bias), f32), [&](auto r, auto c) { return y(r, c) + bias[c]; });

  const Matrix rms = normalized(matrix(x), gain, nullptr), gates = product(rms, weight), values = product(rms, up);
  const Variable input = rms_norm(x, gain, eps);
  t.expect(gelu(linear(input, weight, bias)) * linear(input, up, bias),
           [&](auto r, auto c) { return exact_gelu(gates(r, c) + bias[c]) * (values(r, c) + bias[c]); });
}

/// Queries, keys and values, each `n.out` wide, of which the first two turn in heads of 24.
void expect_rotary(Trial& t, Sizes n) {
  SCOPED_TRACE(to_string(Shape{n.rows, n.in, n.out}));
  constexpr int head_size = 24;
  std::vector<int32_t> places(n.rows);
  for (int i = 0; int32_t & place : places) place = 40'000 + 977 * i++;
  const Given x = t.input({t.sized("rows", n.rows), n.in}), positions = t.integers(places, {symbol("rows")});
  const Given gain = t.parameter({n.in});
  const Matrix rms = normalized(matrix(x), gain, nullptr);
  for (const auto& layout : {std::pair(12, false), {5, false}, {5, true}}) {
    const int pairs = layout.first, step = layout.second ? 1 : pairs;
    std::vector<float> speeds(pairs);  // Powers of two, so that the angles are exact.
    for (int i = 0; i < pairs; ++i) speeds[i] = std::ldexp(1.f, -i);
    const Variable frequencies = t.graph.constant(Tensor::from(speeds), f32), input = rms_norm(x, gain, eps);
    for (const bool turns : {true, true, false}) {
      const Given weight = t.parameter({n.out, n.in}, 0.5 / std::sqrt(n.in)), bias = t.parameter({n.out});
      const Matrix y = product(rms, weight);
      const Variable part = linear(input, weight, bias);
      t.expect(copy_of(turns ? rotary(part, positions, frequencies, {head_size, layout.second, 1.5f}) : part),
               [&](auto r, auto c) {
                 const auto at = [&](int64_t column) { return y(r, column) + bias[column]; };
                 const int i = c % head_size;
                 if (!turns || i >= 2 * pairs) return at(c);
                 const double angle = positions[r] * speeds[layout.second ? i / 2 : i % pairs];
                 return 1.5 *
                        (at(c) * std::cos(angle) + (i / step % 2 ? at(c - step) : -at(c + step)) * std::sin(angle));
               });
    }
  }
}

/// Sizes past these limits are there to reach a GPU kernel, and would only make the CPU's run long.
bool is_large(Sizes n) { return n.in * n.out > 500'000 || n.rows * n.out > 150'000; }

class Products : public OpTest {
 protected:
  void check_each(void (*expect)(Trial&, Sizes), std::initializer_list<Sizes> cases) const {
    for (const Sizes n : cases)
      if (on_gpu() || !is_large(n)) check([&](Trial& t) { expect(t, n); });
  }

  enum class Ending { widened, residual, gated };

  /// Millions of weights take too long for all that `check` tries.
  void check_large(DType dtype, Sizes n, Ending ending) const {
    if (!on_gpu()) GTEST_SKIP() << "only the GPU has a kernel for these";
    Trial t(dtype);
    const Given x = t.input({t.sized("rows", n.rows), n.in}), bias = t.parameter({n.out});
    const auto draw_weight = [&] { return t.parameter({n.out, n.in}, 0.5 / std::sqrt(n.in)); };
    const Given weight = draw_weight();
    const Matrix y = product(matrix(x), weight);
    const Variable result = linear(x, weight, bias);
    if (ending == Ending::widened) {
      t.expect(cast(result, f32), [&](auto r, auto c) { return y(r, c) + bias[c]; });
    } else if (ending == Ending::residual) {
      const Given added = t.input({symbol("rows"), n.out});
      t.expect(relu(result) + added, [&](auto r, auto c) { return std::max(y(r, c) + bias[c], 0.0) + added(r, c); });
    } else {
      const Given up = draw_weight();
      const Matrix z = product(matrix(x), up);
      t.expect(gelu(result) * linear(x, up, bias),
               [&](auto r, auto c) { return exact_gelu(y(r, c) + bias[c]) * (z(r, c) + bias[c]); });
    }
    t.check(Context(device()), {.arena = ArenaMode::poisoned});
  }
};

TEST_P(Products, OfFewRowsHoldAnyDepthAndWidth) {
  check_each(expect_each_epilogue, {{1, 8, 41},
                                    {3, 520, 35},
                                    {2, 520, 1030},
                                    {13, 600, 33},
                                    {8, 1000, 18},
                                    {30, 776, 50},
                                    {5, 1160, 9},
                                    {60, 1544, 33},
                                    {2, 3000, 17},
                                    {2, 4096, 16}});
}

TEST_P(Products, OfFewRowsStreamLargeWeights) {
  check_each(expect_each_epilogue, {{9, 4360, 21}, {35, 40, 9001}, {1, 1032, 8803}, {9, 776, 8200}});
}

TEST_P(Products, ByLargeWeightsTakeTilesInTurn) { check_large(f16, {9, 152, 40'001}, Ending::widened); }
TEST_P(Products, ByLargeWeightsSplitTheDepth) { check_large(bf16, {17, 6280, 1000}, Ending::residual); }
TEST_P(Products, ByLargeWeightsAddAResidualToWholeTiles) { check_large(f16, {57, 296, 20'488}, Ending::residual); }
TEST_P(Products, ByLargeWeightsTakeInAGate) { check_large(bf16, {9, 328, 9'256}, Ending::gated); }
TEST_P(Products, ByLargeWeightsTakeInAGateOverSeveralParts) { check_large(f16, {33, 2056, 1480}, Ending::gated); }

TEST_P(Products, OfSomeRowsSplitAnyDepth) {
  check_each(expect_each_epilogue, {{65, 8, 14},
                                    {70, 768, 70},
                                    {66, 1544, 136},
                                    {72, 4104, 64},
                                    {100, 72, 2056},
                                    {250, 24, 2200},
                                    {250, 24, 4100},
                                    {100, 520, 1290},
                                    {130, 520, 1730},
                                    {200, 520, 2570}});
}

TEST_P(Products, OfManyRowsHaveRaggedTiles) {
  check_each(expect_each_epilogue,
             {{300, 40, 72}, {2200, 712, 200}, {9000, 200, 72}, {25300, 136, 24}, {6400, 72, 264}});
}

TEST_P(Products, OfFewRowsTakeInANormAndAGate) {
  check_each(expect_norms_and_gates, {{1, 64, 120},
                                      {5, 78, 16},
                                      {7, 776, 40},
                                      {30, 520, 104},
                                      {4, 1160, 24},
                                      {11, 2056, 8},
                                      {3, 4360, 24},
                                      {18, 40, 9001},
                                      {10, 1032, 4104}});
}

TEST_P(Products, OfSomeRowsTakeInANorm) {
  check_each(expect_norms_and_gates,
             {{70, 64, 48}, {66, 1032, 72}, {65, 2312, 8}, {120, 40, 2600}, {250, 24, 2200}, {130, 520, 1730}});
}

TEST_P(Products, GiveTheGradientOfASmallWeightOverVeryManyRows) {
  for (const Sizes n : {Sizes{8192, 8, 4}, {9217, 13, 3}, {9300, 4, 16}})
    check_with_gradients([&](Trial& t) {
      const Given x = t.input({n.rows, n.in}), weight = t.parameter({n.out, n.in});
      t.expect(linear(x, weight), product(matrix(x), weight));
    });
}

TEST_P(Products, OfManyRowsTakeInAGate) { check_each(expect_norms_and_gates, {{530, 72, 904}, {1700, 24, 856}}); }

TEST_P(Products, TakeInARotaryEmbedding) {
  check_each(expect_rotary, {{1, 64, 48}, {11, 776, 24}, {2, 4360, 24}, {70, 64, 72}});
}

WEFT_ON_EACH_DEVICE(Products);

TEST_P(OpTest, AnMlpInTrainingKeepsItsSumsAndTakesItsSlopeInTheProducts) {
  for (const Activation kind : {Activation::gelu, Activation::gelu_tanh, Activation::relu})
    for (const bool stored_in_out : {false, true})
      check_with_gradients([&](Trial& t) {
        constexpr int64_t narrow = 72, wide = 200;
        const Given x = t.input({t.sized("rows", on_gpu() ? 530 : 9), narrow}), bias = t.input({wide});
        const auto weight = [&](int64_t out, int64_t in) {
          Given given = t.input(stored_in_out ? Dims{in, out} : Dims{out, in}, 1 / std::sqrt(in));
          if (!stored_in_out) return given;
          Given flipped{transpose(given), given.values, in};
          for (int64_t i = 0; i < out * in; ++i) flipped.values[i] = given(i % in, i / in);
          return flipped;
        };
        const Given up = weight(wide, narrow), down = weight(8, wide);
        Matrix hidden = product(matrix(x), up);
        for (int64_t i = 0; double& z : hidden.values) {
          z += bias[i++ % wide];
          z = kind == Activation::relu   ? std::max(z, 0.0)
              : kind == Activation::gelu ? exact_gelu(z)
                                         : 0.5 * z * (1 + std::tanh(0.7978845608028654 * (z + 0.044715 * z * z * z)));
        }
        t.expect(linear(activate(linear(x, up, bias), kind), down), product(hidden, down));
      });
}

}  // namespace
}  // namespace weft::testing
