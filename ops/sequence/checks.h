// Checks for the ops that trust the spans of their sequences.
#pragma once

#include "weft/ops/checks.h"
#include "weft/ops/sequence/stored.h"

namespace weft {

/// `x` must have a row for each token.
inline void require_rows_of(std::string_view op, std::string_view role, Variable x, const Sequences& sequences) {
  require_matrix(op, role, x);
  const Sequences packed = packed_with(sequences.spans);
  require(packed.spans == sequences.spans, "{}: the sequences have no spans", op);
  const Dim tokens = packed.positions.shape()[0];
  require(x.shape()[0] == tokens, "{}: {} has {} rows, but the sequences lie in {}", op, role, x.shape()[0], tokens);
}

}  // namespace weft
