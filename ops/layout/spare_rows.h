// Keeps the spare rows of a bucket out of sums and writes.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// `x` itself. The symbols in its shape are then never rounded up to a bucket.
Variable without_spare_rows(Variable x);

/// The same, but only where spare rows might not be zeros, which those of an input are. Passes an absent `x`.
Variable with_zeros_in_spare_rows(Variable x);

}  // namespace weft
