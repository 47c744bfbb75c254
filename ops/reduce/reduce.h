// Sums.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// The sum of all elements, as f32 []. A symbol in the shape of `x` is then never rounded up to a bucket.
Variable sum(Variable x);

}  // namespace weft
