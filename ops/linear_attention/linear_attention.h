// Linear attention (arXiv 2006.16236), in which `f(q) . f(k)` with f = elu + 1 stands in for `exp(q . k)`.
// Of the options it reads `heads` and `causal`. Its arithmetic is in float32.
#pragma once

#include "weft/ops/attention/attention.h"

namespace weft {

/// A sequence of fewer than `shortest` tokens is passed over, and gives zeros.
Variable linear_attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                          const AttentionOptions& options, int64_t shortest = 0);

/// All that causal linear attention must keep of earlier tokens, for one layer. It does not grow with their number.
struct RunningSums {
  /// State, f32 [rows, width * (head size + 1)]: each head's sum of `[v, 1]^T f(k)`. Callers keep nothing in row 0.
  Variable sums;
  Variable owners;  ///< State, i32 [slots]: the row of `sums` that was written along with each token.
};

/// Writes the sums over each sequence to its row of `sums` among `rows` (i32 [sequences]). The queries only
/// tell the size of a head.
Variable start_sums(Variable queries, Variable keys, Variable values, Variable sums, const Sequences& sequences,
                    Variable rows, int64_t heads);

/// One step of decoding. `table` and `places` are a PagedCache's, and `rows` is i32 [rows, 2]: the row of sums to
/// write, and the one to add to; for that, 0 means the owner of the last listed slot. No row may read one that this
/// step writes.
Variable running_attention(Variable queries, Variable keys, Variable values, const RunningSums& state, Variable table,
                           Variable places, Variable rows, int64_t heads);

}  // namespace weft
