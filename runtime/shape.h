// The sizes of a tensor's dimensions, and the arithmetic of sizes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

/// Sizes, outermost first. A scalar has none.
class Shape : public std::vector<int64_t> {
 public:
  using vector::vector;
  Shape(std::vector<int64_t> sizes) : vector(std::move(sizes)) {}

  int rank() const { return static_cast<int>(size()); }
  /// Throws if a size is negative, or if the tensor could not fit an address space.
  int64_t elements() const;
};

/// The distance in elements between neighbours along each dimension.
using Strides = std::vector<int64_t>;

Strides row_major_strides(const Shape& shape);
/// Whether the elements lie in row-major order with no gaps.
bool is_row_major(const Shape& shape, const Strides& strides);

std::string to_string(const Shape& shape);

constexpr int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }
constexpr int64_t round_up(int64_t count, int64_t step) { return ceil_div(count, step) * step; }

}  // namespace weft
