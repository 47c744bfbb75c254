// Brings the gradients of a backward pass into the flat buffer.
#pragma once

#include "weft/ops/training/exchange.h"

namespace weft {

/// A gradient, or a term of one, and where in the flat buffer it belongs.
struct PlacedGradient {
  Variable values;
  int64_t offset;

  int64_t size() const { return values.shape().resolve().elements(); }
};

/// Adds each of `gradients` to `sums` right where it is made, so that neither it nor what it is made of lives on, and
/// tells `marks` of every write. With `replaces`, what `sums` held counts as zeros. Returns the last version of `sums`.
Variable accumulate(Variable sums, const FlatLayout& layout, const std::vector<PlacedGradient>& gradients,
                    SliceMarks& marks, bool replaces);

}  // namespace weft
