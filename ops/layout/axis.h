// Axes that may count from the end.
#pragma once

#include "weft/ops/checks.h"

namespace weft {

inline int checked_axis(std::string_view op, Variable x, int axis) {
  const int rank = x.shape().rank();
  require(-rank <= axis && axis < rank, "{}: shape {} has no axis {}", op, x.shape(), axis);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace weft
