// For the methods of attention that leave short sequences to the full one.
#pragma once

#include "weft/ops/attention/operands.h"

namespace weft {

/// The rows of a sequence of at least `shortest` tokens. A shorter one has none, nor do the spare rows.
WEFT_HOST_DEVICE inline RowSpan span_if_long(const Tiling& tiling, int sequence, int shortest) {
  return sequence < tiling.sequences() && tiling.span(sequence).size() >= shortest ? tiling.span(sequence) : RowSpan{};
}

}  // namespace weft
