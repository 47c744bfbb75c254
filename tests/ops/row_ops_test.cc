// The cases of the ops that work on elements and rows.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "tests/ops/trial.h"
#include "tests/support/errors.h"
#include "weft/ops/dropout/op.h"

namespace weft::testing {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double reference(Activation activation, double x) {
  switch (activation) {
    case Activation::relu: return std::max(x, 0.0);
    case Activation::gelu: return 0.5 * x * (1 + std::erf(x / std::sqrt(2)));
    case Activation::gelu_tanh:
      return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::quick_gelu: return x * sigmoid(1.702 * x);
    case Activation::silu: return x * sigmoid(x);
    case Activation::tanh: return std::tanh(x);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::elu: return x > 0 ? x : std::expm1(x);
    default: return x;
  }
}

double dot(const Given& x, int64_t row, const Given& weight, int64_t column) {
  const double *left = &x.values[row * x.width], *right = &weight.values[column * x.width];
  double sum = 0;
  for (int64_t k = 0; k < x.width; ++k) sum += left[k] * right[k];
  return sum;
}

TEST_P(OpTest, ActivationsMatchTheirDefinitionsNearZeroAndFarFromIt) {
  for (const auto& [width, deviation] : {std::pair(64, 2.0), std::pair(37, 100.0)})
    check_with_gradients([&, width = width, deviation = deviation](Trial& t) {
      const Given x = t.input({t.sized("rows", 19), width}, deviation);
      for (const Activation kind : {Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::quick_gelu,
                                    Activation::silu, Activation::tanh, Activation::sigmoid, Activation::elu})
        t.expect(activate(x, kind), [&](auto row, auto column) { return reference(kind, x(row, column)); });
    });
}

TEST_P(OpTest, SumsAndProductsBroadcast) {
  check_with_gradients([](Trial& t) {
    const Dim batch = t.sized("batch", 17);
    const Given x = t.input({batch, 3, 24}), row = t.parameter({24}), plane = t.parameter({3, 24}),
                column = t.input({batch, 3, 1});
    t.expect(x + row, [&](auto r, auto c) { return x(r, c) + row[c]; });
    t.expect(plane * x, [&](auto r, auto c) { return plane(r % 3, c) * x(r, c); });
    t.expect(column * row, [&](auto r, auto c) { return column[r] * row[c]; });
    t.expect(scale(x, 0.3f) + x, [&](auto r, auto c) { return 1.3 * x(r, c); });
  });
}

TEST_P(OpTest, LinearTakesAnyShapeAndEpilogue) {
  struct Sizes {
    int64_t rows, in, out;
  };
  for (const Sizes n : {Sizes{1, 64, 48},
                        {5, 78, 211},
                        {3, 1, 9},
                        {40, 24, 1},
                        {7, 1096, 40},
                        {19, 256, 211},
                        {35, 192, 136},
                        {150, 72, 200}})
    check_with_gradients([&](Trial& t) {
      SCOPED_TRACE(to_string(Shape{n.rows, n.in, n.out}));
      const Dim rows = t.sized("rows", n.rows);
      const Given weight = t.parameter({n.out, n.in}, 1 / std::sqrt(n.in)), bias = t.parameter({n.out});
      const Given residual = t.input({rows, n.out});
      const auto expect = [&](auto build, auto finish) {
        const Given x = t.input({rows, n.in});  // Its own, so that the products are not merged.
        t.expect(build(x), [&](auto r, auto c) { return finish(dot(x, r, weight, c), r, c); });
      };
      expect([&](Variable x) { return linear(x, weight); }, [](double y, auto, auto) { return y; });
      expect([&](Variable x) { return cast(linear(x, weight, bias), f32); },
             [&](double y, auto, auto c) { return y + bias[c]; });
      expect([&](Variable x) { return residual + (linear(x, weight) + bias); },
             [&](double y, auto r, auto c) { return y + bias[c] + residual(r, c); });
      expect([&](Variable x) { return silu(linear(x, weight)) + residual; },
             [&](double y, auto r, auto c) { return reference(Activation::silu, y) + residual(r, c); });
      for (const Activation kind : {Activation::relu, Activation::gelu, Activation::gelu_tanh})
        expect([&](Variable x) { return activate(linear(x, weight, bias), kind); },
               [&](double y, auto, auto c) { return reference(kind, y + bias[c]); });
    });
}

TEST_P(OpTest, AGatedMlpOnComputedAndTransposedWeightsIsRight) {
  check_with_gradients([](Trial& t) {
    const Given x = t.input({t.sized("batch", 3), 7, 32}), gate = t.parameter({16, 32}, 0.2),
                up = t.parameter({16, 32}, 0.2);
    const Given square = t.input({32, 32});
    t.expect(silu(linear(x, gate)) * linear(x, up),
             [&](auto r, auto c) { return reference(Activation::silu, dot(x, r, gate, c)) * dot(x, r, up, c); });
    t.expect(matmul(x, square), [&](auto r, auto c) {
      double sum = 0;
      for (int k = 0; k < 32; ++k) sum += x(r, k) * square(k, c);
      return sum;
    });
  });
}

TEST_P(OpTest, NormsTakeAnyWidth) {
  for (const Shape& sizes : {Shape{5, 78}, {1, 768}, {2, 2500}, {2, 2051}, {1, 17000}, {1600, 40}, {1590, 264}})
    check_with_gradients([&](Trial& t) {
      const int64_t width = sizes[1];
      const Dims shape{t.sized("rows", sizes[0]), width};
      const Given x = t.input(shape, 3), other = t.input(shape), scale = t.parameter({width}),
                  shift = t.parameter({width});
      // `divisor` takes the mean square; `finish` takes the normalized value and its column.
      const auto expect = [&](Variable output, double other_weight, bool centre, auto divisor, auto finish) {
        t.expect_rows(output, [&](int64_t r) {
          Trial::Row row(width);
          double mean = 0, squares = 0;
          for (int64_t c = 0; c < width; ++c) mean += (row[c] = x(r, c) + other_weight * other(r, c)) / width;
          for (double& value : row) squares += std::pow(value -= centre ? mean : 0, 2) / width;
          for (int64_t c = 0; c < width; ++c) row[c] = finish(row[c] / divisor(squares), c);
          return row;
        });
      };
      const auto root = [](double squares) { return std::sqrt(squares + 0.25); };
      const auto plain = [](double y, int64_t) { return y; };
      const Variable sum = x + other;
      expect(layer_norm(sum, scale, shift, 0.25f), 1, true, root,
             [&](double y, int64_t c) { return y * scale[c] + shift[c]; });
      t.expect(sum, [&](auto r, auto c) { return x(r, c) + other(r, c); });
      expect(layer_norm(x, {}, {}, 0.25f), 0, true, root, plain);
      expect(rms_norm(x, scale, 0.25f), 0, false, root, [&](double y, int64_t c) { return y * scale[c]; });
      expect(
          unit_norm(x), 0, false, [&](double squares) { return std::sqrt(squares * width); }, plain);
    });
}

TEST_P(OpTest, ViewsGiveTheRightElements) {
  check_with_gradients([](Trial& t) {
    const Given x = t.input({2, 3, 4, 5}), wide = t.input({t.sized("rows", 21), 48}), token = t.parameter({1, 48});
    t.expect(reshape(transpose(x, 1, 2), {2, 4, -1}),
             [&](auto r, auto c) { return x((r / 4 * 3 + c / 5) * 4 + r % 4, c % 5); });
    // At an odd offset, where wide loads would fault.
    t.expect(relu(slice(wide, 1, 3, 35)), [&](auto r, auto c) { return std::max(wide(r, c + 3), 0.0); });
    t.expect(transpose(wide), [&](auto r, auto c) { return wide(c, r); });
    t.expect(concat({token, reshape(slice(reshape(x, {-1}), 0, 8, 104), {2, 48})}, 0),
             [&](auto r, auto c) { return r == 0 ? token[c] : x[8 + (r - 1) * 48 + c]; });
    const auto halves = split(wide, -1, {16, 32});
    t.expect(concat({halves[1], halves[0]}, 1), [&](auto r, auto c) { return wide(r, (c + 16) % 48); });
  });
}

TEST_P(OpTest, GatherRepeatsRowsAndItsGradientAddsThemUp) {
  for (const int64_t width : {7, 10, 32, 1100})
    check_with_gradients([&](Trial& t) {
      std::vector<int32_t> indices(width > 1000 ? 9 : width == 7 ? 6001 : 301);
      for (size_t i = 0; i < indices.size(); ++i) indices[i] = i % 3000 == 0 ? 3 : i * i % 7;
      const Given table = t.parameter({12, width}), list = t.parameter({12}),
                  ids = t.integers(indices, {t.sized("ids", std::ssize(indices))});
      t.expect(gather(table, ids), [&](auto r, auto c) { return table(ids[r], c); });
      t.expect(gather(list, ids), [&](auto, auto c) { return list[ids[c]]; });
      t.expect(gather(ids, ids), [&](auto, auto c) { return ids[ids[c]]; });
    });
}

TEST_P(OpTest, GathersThatAreAddedOrChainedRunAsOne) {
  for (const int64_t width : {7, 600})
    check([&](Trial& t) {
      const Given words = t.parameter({12, width}), places = t.parameter({5, width}),
                  list = t.integers({11, 0, 7, 2}, {4});
      const Given ids = t.integers({3, 0, 2}, {t.sized("ids", 3)}), positions = t.integers({4, 4, 1}, {symbol("ids")});
      t.expect(gather(words, gather(list, ids)), [&](auto r, auto c) { return words(list[ids[r]], c); });
      t.expect(gather(words, ids) + gather(places, positions),
               [&](auto r, auto c) { return words(ids[r], c) + places(positions[r], c); });
      t.expect(scale(gather(words, gather(list, ids)), 4) + gather(places, positions),
               [&](auto r, auto c) { return 4 * words(list[ids[r]], c) + places(positions[r], c); });
    });
}

TEST_P(OpTest, ScatterWritesOnlyTheRowsThatItNames) {
  for (const int64_t width : {7, 10, 32})
    check([&](Trial& t) {
      const Given ids = t.integers({8, 1, 3, 5}, {t.sized("ids", 4)}), rows = t.input({symbol("ids"), width});
      t.expect(scatter(t.graph.state("state", t.dtype, {10, width}), ids, rows), [&](auto r, auto c) {
        const auto source = std::ranges::find(ids.values, r) - ids.values.begin();
        return source < 4 ? rows(source, c) : 0;
      });
    });
}

TEST_P(OpTest, PoolingCoversEachSequenceAndNoMore) {
  check_with_gradients([](Trial& t) {
    const std::vector<int32_t> lengths{3, 1, 29}, begins{0, 3, 4};
    const Sequences sequences = t.sequences(lengths);
    std::vector<float> values(33 * 45);  // No column has a value twice, so each maximum has a gradient.
    for (size_t i = 0; i < values.size(); ++i) values[i] = (i * 7 % 101 - 50.5f) / 32;
    const Given x = t.input(Tensor::from(values, {33, 45}), {symbol("tokens"), 45});
    const auto fold = [&](int64_t s, int64_t c, auto combine) {
      double value = x(begins[s], c);
      for (int i = 1; i < lengths[s]; ++i) value = combine(value, x(begins[s] + i, c));
      return value;
    };
    t.expect(sequences.positions, [](auto, auto token) { return token - (token < 3 ? 0 : token < 4 ? 3 : 4); });
    t.expect(pool(x, sequences, Pooling::first), [&](auto s, auto c) { return x(begins[s], c); });
    t.expect(pool(relu(x), sequences, Pooling::last),
             [&](auto s, auto c) { return std::max(0.0, x(begins[s] + lengths[s] - 1, c)); });
    t.expect(pool(x, sequences, Pooling::mean), [&](auto s, auto c) { return fold(s, c, std::plus()) / lengths[s]; });
    t.expect(pool(x, sequences, Pooling::mean_sqrt_length),
             [&](auto s, auto c) { return fold(s, c, std::plus()) / std::sqrt(lengths[s]); });
    t.expect(pool(x, sequences, Pooling::max), [&](auto s, auto c) { return fold(s, c, std::ranges::max); });
  });
}

TEST_P(OpTest, AWidthThatNeedsMoreBlocksThanTheGpuHasIsRefused) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has no such limit";
  const auto pool_ones = [&](int64_t width) {
    Graph graph;
    const Variable x = broadcast(graph.input("x", f32, {2, 1}), {2, width});
    graph.output("y", pool(x, pack_evenly(graph, 1, 2), Pooling::mean));
    return compile(graph, Context(device())).run({{"x", Tensor::from(std::vector(2, 1.f), {2, 1})}}).at("y");
  };
  EXPECT_EQ(pool_ones(2'097'120).values<float>().back(), 1);
  EXPECT_THAT([&] { pool_ones(2'097'121); }, fails_with("too large for the GPU"));
}

TEST_P(OpTest, RotaryTurnsPairsInBothLayouts) {
  for (const bool interleaved : {false, true})
    check_with_gradients([&](Trial& t) {
      constexpr int head_size = 12, pairs = 4;
      const Given positions = t.integers({0, 1, 7, 3, 12}, {t.sized("tokens", 5)}),
                  x = t.input({symbol("tokens"), 3 * head_size});
      const Given frequencies = t.fixed(Tensor::from(std::vector{1.f, 0.3f, 0.05f, 0.001f}), {pairs});
      t.expect(rotary(x, positions, frequencies, {head_size, interleaved, 1.5f}), [&](auto r, auto c) {
        const int i = c % head_size, step = interleaved ? 1 : pairs;
        if (i >= 2 * pairs) return x(r, c);
        const double angle = positions[r] * frequencies[interleaved ? i / 2 : i % pairs];
        const double partner = i / step % 2 ? x(r, c - step) : -x(r, c + step);
        return 1.5 * (x(r, c) * std::cos(angle) + partner * std::sin(angle));
      });
    });
}

TEST_P(OpTest, SumLeavesOutSpareRows) {
  for (const int64_t width : {1, 24, 301})
    check_with_gradients([&](Trial& t) {
      const Given x = t.input({t.sized("rows", 137), width});
      t.expect(sum(activate(x, Activation::sigmoid)), [&](auto, auto) {
        return std::transform_reduce(x.values.begin(), x.values.end(), 0.0L, std::plus(), sigmoid);
      });
    });
}

TEST_P(OpTest, DropoutKeepsItsShareAndItsGradientHasTheSameMask) {
  for (const int64_t width : {21, 64})
    check_with_gradients([&](Trial& t) {
      const Dims shape{t.sized("rows", 150), width};
      const Given x = t.input(shape), residual = t.input(shape);
      const Variable dropped = dropout(x, 0.25f);
      const Mask mask = t.mask_of(dropped.producer()->as<Dropout>()->site);
      t.expect(dropped + residual, [&](auto r, auto c) { return mask(r, c) * x(r, c) + residual(r, c); });
    });
}

TEST_P(OpTest, ANormsGradientGoesOnThroughTheDropoutAndTheBiasAheadOfIt) {
  for (const Shape& sizes :
       {Shape{7, 21}, {300, 264}, {3, 4096}, {on_gpu() ? 9001 : 9, 40}, {on_gpu() ? 700 : 2, 1544}})
    for (const float rate : {0.f, 0.25f})
      check_with_gradients([&](Trial& t) {
        const int64_t width = sizes[1];
        const Dims shape{t.sized("rows", sizes[0]), width};
        const Given x = t.input(shape), residual = t.input(shape), bias = t.parameter({width}),
                    scale = t.parameter({width});
        const Variable dropped = dropout(x + bias, rate), sum = dropped + residual;
        const Mask mask = rate ? t.mask_of(dropped.producer()->as<Dropout>()->site) : Mask();
        t.expect_rows(rms_norm(sum, scale, 0.25f) + sum, [&](int64_t r) {
          Trial::Row row(width);
          double squares = 0;
          for (int64_t c = 0; c < width; ++c)
            squares += std::pow(row[c] = mask(r, c) * (x(r, c) + bias[c]) + residual(r, c), 2) / width;
          for (int64_t c = 0; c < width; ++c) row[c] *= 1 + scale[c] / std::sqrt(squares + 0.25);
          return row;
        });
      });
}

TEST(Dropout, MasksAreIndependentAcrossPlacesKeysAndSites) {
  constexpr int side = 500;
  constexpr int32_t key[] = {5, 1}, next_key[] = {5, 2};
  const Mask mask = DropoutSite{0.25f, 1}.mask(key), later = DropoutSite{0.25f, 1}.mask(next_key),
             other = DropoutSite{0.25f, 2}.mask(key);
  double means[5] = {};  // Of a factor, and of its products with others: all 1.
  for (int row = 0; row < side; ++row)
    for (int column = 0; column < side; ++column)
      for (int i = 0; const float factor :
                      {1.f, mask(row + 1, column), mask(row, column + 1), later(row, column), other(row, column)})
        means[i++] += mask(row, column) * factor / (side * side);
  for (const double mean : means) EXPECT_NEAR(mean, 1, 4.0 / side);
}

TEST_P(OpTest, CrossEntropyMatchesWithAndWithoutAProjection) {
  struct Setting {
    int64_t rows, classes;
    bool projects;
    float smoothing;
  };
  for (const Setting s : {Setting{19, 5, false, 0},
                          {3, 9000, false, 0.1f},
                          {21, 211, true, 0.1f},
                          {2, 33003, true, 0},
                          {70, 4099, true, 0}})
    check_with_gradients([&](Trial& t) {
      const Dim rows = t.sized("rows", s.rows);
      std::vector<int32_t> labels(s.rows);
      std::vector<float> weights(s.rows);
      for (int r = 0; r < s.rows; ++r)
        labels[r] = (s.classes - 1) * (r + 1) % s.classes, weights[r] = (r + 2) % 4 * 0.25f;
      const int64_t width = s.projects ? 8 : s.classes;
      const Given x = t.input({rows, width});
      const Given matrix = s.projects ? t.parameter({s.classes, width}, 0.3) : x,
                  bias = s.projects ? t.parameter({s.classes}) : x;
      const Variable logits = s.projects ? cast(linear(x, matrix, bias), f32) : x.variable;
      const CrossEntropy result =
          cross_entropy(logits, t.integers(labels, {rows}), t.fixed(Tensor::from(weights), {rows}), s.smoothing);
      t.expect(result.loss, [&](auto, auto) {
        long double loss = 0;
        for (int r = 0; r < s.rows; ++r) {
          long double mass = 0, aimed = 0;
          for (int c = 0; c < s.classes; ++c) {
            const double logit = s.projects ? dot(x, r, matrix, c) + bias[c] : x(r, c);
            mass += std::exp(logit);
            aimed += logit * (double{s.smoothing} / s.classes + (c == labels[r]) * (1.0 - s.smoothing));
          }
          loss += weights[r] * (std::log(mass) - aimed);
        }
        return loss;
      });
      if (!s.projects && s.classes < 10)
        t.expect(result.predictions, [&](auto, auto r) {
          return std::max_element(&x.values[r * width], &x.values[r * width] + width) - &x.values[r * width];
        });
    });
}

}  // namespace

}  // namespace weft::testing
