// Reading and writing rows by index. An index out of range is an error on the CPU. The GPU cannot throw: there such a
// read gives NaN, and such a write is dropped.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// The rows of `table` [count] or [count, width] that `indices` (i32, of any shape) name: an embedding.
Variable gather(Variable table, Variable indices);

/// The same for a few `indices` [n] into many rows. The ops that made `x` then skip the rows that are not chosen.
Variable select_rows(Variable x, Variable indices);

/// Writes row i of `values` to row `indices[i]` of `state`, and returns the state's next version. The spare rows of a
/// symbol have index 0, so callers keep nothing in row 0.
Variable scatter(Variable state, Variable indices, Variable values);

}  // namespace weft
