// Ops that arrange elements without arithmetic. A negative axis counts from the end.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

// Views: they copy only where no strides can express the result.

/// One size may be -1, and takes what the others leave.
Variable reshape(Variable x, Dims shape);
/// Axis i of the result is axis `order[i]` of `x`.
Variable permute(Variable x, std::vector<int> order);
Variable transpose(Variable x, int first = -2, int second = -1);
/// The elements from `begin` to `end` along a fixed axis.
Variable slice(Variable x, int axis, int64_t begin, int64_t end);
/// Cuts a fixed axis into parts of the given sizes.
std::vector<Variable> split(Variable x, int axis, const std::vector<int64_t>& sizes);
/// Repeats `x` along new leading axes, and along its axes of size 1.
Variable broadcast(Variable x, Dims shape);

// Copies.

/// Joins along a fixed axis.
Variable concat(const std::vector<Variable>& parts, int axis);
Variable cast(Variable x, DType dtype);

}  // namespace weft
