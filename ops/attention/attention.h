// Scaled dot-product attention. It never stores the matrix of scores, and its softmax is in float32.
#pragma once

#include <optional>

#include "weft/ops/sequence/sequence.h"

namespace weft {

/// A row of queries is `heads` heads side by side. Keys and values may have fewer heads, each serving a group.
struct AttentionOptions {
  int64_t heads = 1;
  bool causal = false;         ///< A query sees no later key. The last query stands at the last key.
  std::optional<float> scale;  ///< Of the scores; by default one over the root of the head size.
  /// Added to the scores by distance: f32 [2 * reach + 1, heads], whose row `reach + d` is for a key `d` places after
  /// its query. Greater distances take the first or last row.
  Variable distance_bias;
  float dropout = 0;            ///< Of the weights, as in ops/dropout. Not for `cached_attention`.
  int32_t longest = INT32_MAX;  ///< A sequence of more queries is passed over, and gives zeros.
};

/// Each sequence of `queries` [tokens, width] attends to its own rows of `keys` and `values`.
Variable attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                   const AttentionOptions& options);

/// Sequence i attends to the rows from `key_spans[i, 0]` up to `key_spans[i, 1]`, which may lie anywhere: in another
/// packed batch, or in state.
Variable cross_attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                         Variable key_spans, const AttentionOptions& options);

/// The keys and values of earlier tokens, for one layer. An index out of range is an error on the CPU; the GPU cannot
/// throw, and takes 0 in its place.
struct PagedCache {
  Variable keys, values;  ///< State, [slots, width].
  Variable table;         ///< i32 [cells]: lists of slots. Rows share history by listing the same slots.
  /// i32 [rows, 3]: where a row's list starts in the table, how many earlier tokens it lists, and the slot for the
  /// row's own token. Spare rows are zeros, so callers keep nothing in slot 0.
  Variable places;
};

/// One step of decoding. Each row attends to its earlier tokens and to its own key and value, which it writes to the
/// cache. No row may list a slot that this step writes.
Variable cached_attention(Variable queries, Variable keys, Variable values, const PagedCache& cache,
                          const AttentionOptions& options);

}  // namespace weft
