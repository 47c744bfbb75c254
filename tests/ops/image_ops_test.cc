// Group norm and convolution, against their definitions in float64.
#include <algorithm>
#include <cmath>

#include "tests/ops/trial.h"
#include "tests/support/errors.h"

namespace weft::testing {
namespace {

class ImageOps : public OpTest {};

/// The group norm of `x`, which has `shape`. `scale` and `shift` may have no values.
std::vector<double> normalized(std::span<const double> x, const Shape& shape, int64_t groups, const Given& scale,
                               const Given& shift) {
  const int64_t size = shape.elements() / shape[0] / groups, pixels = size * groups / shape[1];
  std::vector<double> result(x.size());
  for (int64_t first = 0; first < shape.elements(); first += size) {
    const double* group = &x[first];
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < size; ++i) mean += group[i] / size;
    for (int64_t i = 0; i < size; ++i) variance += (group[i] - mean) * (group[i] - mean) / size;
    const double gain = 1 / std::sqrt(variance + 1e-5);
    for (int64_t i = 0; i < size; ++i) {
      const int64_t channel = (first + i) / pixels % shape[1];
      result[first + i] =
          (group[i] - mean) * gain * (scale.variable ? scale[channel] : 1) + (shift.variable ? shift[channel] : 0);
    }
  }
  return result;
}

std::vector<double> with_silu(std::vector<double> values) {
  for (double& value : values) value /= 1 + std::exp(-value);
  return values;
}

void expect_all(Trial& trial, Variable output, const Shape& shape, const std::vector<double>& values) {
  trial.expect_rows(output, [&](int64_t row) {
    return Trial::Row(values.begin() + row * shape.back(), values.begin() + (row + 1) * shape.back());
  });
}

TEST_P(ImageOps, GroupNormOfAnyShape) {
  // Groups for one block of the GPU and for several, in packs and element by element.
  const std::vector<std::pair<Shape, int64_t>> cases = {{{3, 6, 4, 4}, 2},    {{17, 6, 5, 3}, 3},  {{2, 12}, 2},
                                                        {{2, 4, 3, 2, 4}, 4}, {{1, 5, 88, 80}, 1}, {{1, 6, 59, 61}, 1}};
  for (const auto& entry : cases) {
    const Shape& shape = entry.first;
    SCOPED_TRACE(to_string(shape));
    check_with_gradients([&](Trial& trial) {
      Dims dims = shape;
      dims[0] = trial.sized("samples", shape[0]);
      const Given x = trial.input(dims), scale = trial.parameter({shape[1]}), shift = trial.parameter({shape[1]});
      expect_all(trial, group_norm(x, entry.second, scale, shift), shape,
                 normalized(x.values, shape, entry.second, scale, shift));
    });
  }
}

TEST_P(ImageOps, GroupNormWithSiluAndNoParametersOnSidesThatAreSymbols) {
  for (const bool gradients : {false, true})
    check(
        [](Trial& trial) {
          const Shape shape = {2, 8, 5, 8};
          const Given x = trial.input({trial.sized("n", 2), 8, trial.sized("h", 5), trial.sized("w", 8)});
          expect_all(trial, silu(group_norm(x, 2)), shape, with_silu(normalized(x.values, shape, 2, {}, {})));
        },
        gradients);
}

TEST_P(ImageOps, GroupNormKeepsASmallVarianceBesideALargeMean) {
  Trial trial(f32);
  const Shape shape = {1, 2, 384, 256};
  Tensor values(f32, shape);
  for (int i = 0; float& value : values.span<float>()) value = 1000 + i++ % 7;
  const Given x = trial.input(values, shape);
  expect_all(trial, group_norm(x, 1), shape, normalized(x.values, shape, 1, {}, {}));
  trial.further_error = 1e-4;  // The mean itself has float32's rounding.
  trial.check(Context(device()), {});
}

TEST_P(ImageOps, GroupNormInF16WithTenAndThirtyTwoGroups) {
  const Shape shape = {2, 320, 64, 64};
  Trial trial(f16);
  const Given x = trial.input(shape), scale = trial.parameter({320}), shift = trial.parameter({320});
  for (const int64_t groups : {10, 32})
    expect_all(trial, silu(group_norm(x, groups, scale, shift)), shape,
               with_silu(normalized(x.values, shape, groups, scale, shift)));
  trial.check(Context(device()), {.arena = ArenaMode::separate});
}

struct ConvolutionCase {
  Shape image, weight;
  ConvolutionOptions options;

  Shape result() const {
    const auto& [stride, padding, dilation, groups] = options;
    return {image[0], weight[0],
            (image[2] + 2 * padding.height - dilation.height * (weight[2] - 1) - 1) / stride.height + 1,
            (image[3] + 2 * padding.width - dilation.width * (weight[3] - 1) - 1) / stride.width + 1};
  }

  std::vector<double> of(const double* x, const Given& kernel, const Given& bias) const {
    const auto [samples, channels, height, width] = std::tuple(image[0], image[1], image[2], image[3]);
    const auto [filters, depth, taps_down, taps_across] = std::tuple(weight[0], weight[1], weight[2], weight[3]);
    const Shape shape = result();
    const auto [rows, columns] = std::pair(shape[2], shape[3]);
    std::vector<double> values(shape.elements());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t filter = i / (rows * columns) % filters, sample = i / (rows * columns * filters);
      const double* tap = &kernel.values[filter * depth * taps_down * taps_across];
      double sum = bias.variable ? bias[filter] : 0;
      for (int64_t c = 0; c < depth; ++c)
        for (int64_t down = 0; down < taps_down; ++down)
          for (int64_t across = 0; across < taps_across; ++across, ++tap) {
            const int64_t channel = filter / (filters / options.groups) * depth + c;
            const int64_t y =
                i / columns % rows * options.stride.height + down * options.dilation.height - options.padding.height;
            const int64_t column =
                i % columns * options.stride.width + across * options.dilation.width - options.padding.width;
            if (0 <= y && y < height && 0 <= column && column < width)
              sum += *tap * x[((sample * channels + channel) * height + y) * width + column];
          }
      values[i] = sum;
    }
    return values;
  }
};

TEST_P(ImageOps, ConvolutionOfAnyShape) {
  const std::vector<ConvolutionCase> cases = {
      {{2, 8, 8, 8}, {16, 8, 3, 3}, {.padding = 1}},
      {{17, 3, 7, 9}, {5, 3, 2, 4}, {.stride = {2, 3}, .padding = {0, 5}}},
      {{1, 6, 9, 7}, {4, 3, 3, 3}, {.stride = 2, .padding = 2, .dilation = {2, 3}, .groups = 2}},
      {{2, 5, 4, 6}, {5, 1, 3, 3}, {.padding = 1, .groups = 5}},
      {{3, 7, 1, 1}, {2, 7, 1, 1}, {}},
      // The CPU takes it in two strips, which part within a row.
      {{1, 41, 23, 25}, {1, 41, 5, 5}, {.padding = 2}}};
  for (const ConvolutionCase& one : cases) {
    SCOPED_TRACE(to_string(one.image));
    check_with_gradients([&](Trial& trial) {
      Dims dims = one.image;
      dims[0] = trial.sized("samples", one.image[0]);
      const Given x = trial.input(dims), weight = trial.parameter(one.weight, 0.2);
      const Given bias = one.options.groups == 1 ? trial.parameter({one.weight[0]}) : Given();
      expect_all(trial, conv2d(x, weight, bias, one.options), one.result(), one.of(x.values.data(), weight, bias));
    });
  }
}

TEST_P(ImageOps, ViewsAtAnOddOffset) {
  check_with_gradients([](Trial& trial) {
    const ConvolutionCase one{{2, 4, 4, 8}, {8, 4, 3, 3}, {.padding = 1}};
    const Given flat = trial.input({1 + one.image.elements()}), weight = trial.parameter(one.weight, 0.2);
    const Variable x = reshape(slice(flat, 0, 1, 1 + one.image.elements()), one.image);
    const std::span values = std::span(flat.values).subspan(1);
    expect_all(trial, silu(group_norm(x, 2)), one.image, with_silu(normalized(values, one.image, 2, {}, {})));
    expect_all(trial, conv2d(x, weight, {}, one.options), one.result(), one.of(values.data(), weight, {}));
  });
}

TEST_P(ImageOps, BroadcastAndSumOverSeveralSymbols) {
  check_with_gradients([](Trial& trial) {
    const Dim n = trial.sized("n", 17), h = trial.sized("h", 3), w = trial.sized("w", 5);
    const Given x = trial.input({n, 2, h, w}), by_plane = trial.input({n, 2, 1, 1}), by_column = trial.input({w});
    const Variable y = x * by_plane + by_column;
    const auto element = [&](int64_t row, int64_t column) {
      return x(row, column) * by_plane[row / 3] + by_column[column];
    };
    trial.expect(y, element);
    double squares = 0;
    for (int64_t i = 0; i < std::ssize(x.values); ++i) squares += x[i] * x[i];
    trial.expect(sum(x * x), [&](int64_t, int64_t) { return squares; });
  });
}

TEST_P(ImageOps, ALayerScaleIsFoldedIntoItsMatmul) {
  check([](Trial& trial) {
    const Given x = trial.input({trial.sized("rows", 5), 24}), weight = trial.parameter({24, 24}, 0.2),
                bias = trial.parameter({24}), factors = trial.parameter({24});
    trial.expect(linear(x, weight, bias) * factors + x, [&](int64_t row, int64_t column) {
      double product = bias[column];
      for (int64_t k = 0; k < 24; ++k) product += x(row, k) * weight(column, k);
      return product * factors[column] + x(row, column);
    });
    EXPECT_EQ(compile(trial.graph, Context("cpu")).summarize({{"rows", 5}}).steps.size(), 1);
  });
}

WEFT_ON_EACH_DEVICE(ImageOps);

TEST(GroupNorm, IsOneKernelWithItsSilu) {
  Graph graph;
  const Tensor ones = Tensor::from(std::vector(320, 1.f));
  graph.output("y", silu(group_norm(graph.input("x", f16, {2, 320, 64, 64}), 10, ones, ones)));
  const PlanSummary plan = compile(graph, Context("cpu")).summarize({});
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(plan.steps[0].op, "group_norm(10, 1e-05) + silu");
}

TEST(ImageOpArguments, AreCheckedWhenTheGraphIsBuilt) {
  Graph graph;
  const Variable x = graph.input("x", f32, {1, 6, 4, 4}), weight = graph.parameter("w", f32, {2, 6, 3, 3});
  const Variable free = graph.input("free", f32, {1, 6, symbol("h"), 2 * symbol("w")});
  EXPECT_THAT([&] { group_norm(x, 4); }, fails_with("6 channels", "4 groups"));
  EXPECT_THAT([&] { group_norm(x, 2, weight); }, fails_with("the scale", "[6]"));
  EXPECT_THAT([&] { conv2d(x, weight, {}, {.groups = 2}); }, fails_with("the weight", "[2, 3, 3, 3]"));
  EXPECT_THAT([&] { conv2d(x, weight, {}, {.dilation = 2}); }, fails_with("spans 5", "side of 4"));
  EXPECT_THAT([&] { conv2d(x, weight, {}, {.stride = 0}); }, fails_with("must be positive"));
  EXPECT_THAT([&] { conv2d(free, weight); }, fails_with("'h'", "fixed size"));
  EXPECT_THAT([&] { conv2d(free, weight, {}, {.stride = 2, .padding = 1}); }, fails_with("such as 2 * h"));
  EXPECT_EQ(conv2d(free, weight, {}, {.stride = {1, 2}, .padding = 1}).shape(), (Dims{1, 2, symbol("h"), symbol("w")}));
}

}  // namespace
}  // namespace weft::testing
