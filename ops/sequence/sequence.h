// Sequences that lie end to end in the rows of a matrix, with no padding.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// Where the sequences lie. All are i32.
struct Sequences {
  Variable spans;      ///< [sequences, 2]: the first row of each, and the row after its last.
  Variable first;      ///< [sequences]: its first row, or 0 if it is empty.
  Variable last;       ///< [sequences]: its last row, or 0 if it is empty.
  Variable positions;  ///< [tokens]: each row's place in its sequence, from 0.
};

/// Sequences of the given `lengths` (i32 [sequences]) in `tokens` rows. What would pass the last row is cut.
Sequences pack(Variable lengths, const Dim& tokens);

/// `count` sequences of one length, such as the patches of images.
Sequences pack_evenly(Graph& graph, const Dim& count, int64_t length);

enum class Pooling {
  first,
  last,
  mean,
  max,
  mean_sqrt_length,  ///< The sum over the root of the length.
};

/// One row for each sequence of `x` [tokens, width].
Variable pool(Variable x, const Sequences& sequences, Pooling pooling);

}  // namespace weft
