// Element counts and strides of shapes.
#include "weft/runtime/shape.h"

#include <algorithm>

#include "weft/runtime/require.h"

namespace weft {

int64_t Shape::elements() const {
  constexpr int64_t limit = int64_t{1} << 56;
  int64_t count = 1;  // Of the sizes that are not zero, so that strides cannot overflow either.
  for (int64_t size : *this) {
    require(size >= 0, "shape {} has a negative size", *this);
    require(!__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) && count <= limit,
            "shape {} is too large", *this);
  }
  return std::ranges::count(*this, 0) ? 0 : count;
}

Strides row_major_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

bool is_row_major(const Shape& shape, const Strides& strides) {
  int64_t expected = 1;
  for (int axis = shape.rank() - 1; axis >= 0; expected *= shape[axis--])
    if (shape[axis] > 1 && strides[axis] != expected) return shape.elements() == 0;
  return true;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace weft
