// Float64 references for the tests of products.
#pragma once

#include <cmath>

#include "tests/ops/trial.h"

namespace weft::testing {

struct Sizes {
  int64_t rows, in, out;
};

/// Rows of float64 values.
struct Matrix {
  int64_t rows, width;
  std::vector<double> values = std::vector<double>(rows * width);

  double operator()(int64_t row, int64_t column) const { return values[row * width + column]; }
};

inline Matrix matrix(const Given& given) { return {std::ssize(given.values) / given.width, given.width, given.values}; }

/// The tests are built without optimization, and would spend all their time here.
#if __has_cpp_attribute(gnu::optimize)
[[gnu::optimize("O2")]]
#endif
inline double
dot(const double* left, const double* right, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += left[i] * right[i];
  return sum;
}

inline Matrix product(const Matrix& x, const Given& weight) {
  Matrix out{x.rows, std::ssize(weight.values) / x.width};
  for (int64_t row = 0; row < out.rows; ++row)
    for (int64_t column = 0; column < out.width; ++column)
      out.values[row * out.width + column] = dot(&x.values[row * x.width], &weight.values[column * x.width], x.width);
  return out;
}

inline constexpr float eps = 0.25f;

/// A layer norm if there is a shift, or else an RMS norm.
inline Matrix normalized(Matrix x, const Given& scale, const Given* shift) {
  for (int64_t row = 0; row < x.rows; ++row) {
    double *values = &x.values[row * x.width], mean = 0;
    for (int64_t i = 0; shift && i < x.width; ++i) mean += values[i] / x.width;
    for (int64_t i = 0; i < x.width; ++i) values[i] -= mean;
    const double deviation = std::sqrt(dot(values, values, x.width) / x.width + eps);
    for (int64_t i = 0; i < x.width; ++i) values[i] = values[i] / deviation * scale[i] + (shift ? (*shift)[i] : 0);
  }
  return x;
}

inline double exact_gelu(double x) { return 0.5 * x * (1 + std::erf(x / std::sqrt(2))); }

/// Each product gets an input of its own with the same values, so that no two are merged.
inline Variable copy_of(Variable x) { return scale(scale(x, 2), 0.5f); }

}  // namespace weft::testing
