// Checks for the ops that trust the spans of their sequences.
#pragma once

#include "weft/ops/checks.h"
#include "weft/ops/sequence/op.h"

namespace weft {

/// The sequences that `spans` belongs to, which must come from `pack`.
inline Sequences sequences_of(Variable spans) {
  const Node* packing = spans ? spans.producer() : nullptr;
  require(packing && packing->as<PackSequences>() && packing->outputs[PackSequences::spans] == spans,
          "the spans of the sequences must come from `pack`");
  return {spans, packing->outputs[PackSequences::first], packing->outputs[PackSequences::last],
          packing->outputs[PackSequences::positions]};
}

/// `x` must have a row for each token.
inline void require_rows_of(std::string_view op, std::string_view role, Variable x, const Sequences& sequences) {
  require_matrix(op, role, x);
  const Dim tokens = sequences_of(sequences.spans).positions.shape()[0];
  require(x.shape()[0] == tokens, "{}: {} has {} rows, but the sequences lie in {}", op, role, x.shape()[0], tokens);
}

}  // namespace weft
