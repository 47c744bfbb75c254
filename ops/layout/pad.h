// The gradients of slices.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// `x` at `begin` on an axis of `size`, among zeros.
Variable pad(Variable x, int axis, int64_t begin, int64_t size);

/// The sum of terms of one type. Paddings that fill an axis between them are joined, with no zeros and no additions.
Variable add_all(const std::vector<Variable>& terms);

}  // namespace weft
