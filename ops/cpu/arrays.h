// Eigen's views of a kernel's memory, and the size of a thread's task.
#pragma once

#include <Eigen/Core>

#include "weft/ops/rows.h"

namespace weft::cpu {

/// A few values that Eigen keeps in registers.
using Lanes = Eigen::Array<float, 8, 1>;

template <class T>
auto array(T* data, int64_t size) {
  using Array = Eigen::Array<std::remove_const_t<T>, Eigen::Dynamic, 1>;
  return Eigen::Map<std::conditional_t<std::is_const_v<T>, const Array, Array>>(data, size);
}

using Matrix =
    Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>, 0, Eigen::OuterStride<>>;

inline Matrix matrix(float* data, int64_t rows, int64_t columns, int64_t stride) {
  return {data, rows, columns, Eigen::OuterStride<>(stride)};
}

inline Matrix matrix(const Rows<float>& whole, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  return matrix(whole[row] + column, rows, columns, whole.stride);
}

/// How many rows of `width` make a task that is worth handing to another thread.
inline int64_t rows_per_task(int64_t width) { return ceil_div(1 << 13, width); }

/// Arguments of exp are raised to this: the weights below it would soon be subnormal, and those are slow.
inline constexpr float least_exponent = -60;

/// For sums down the columns: a few cache lines.
inline constexpr int64_t columns_per_task = 64;

}  // namespace weft::cpu
