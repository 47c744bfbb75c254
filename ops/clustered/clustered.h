// Clustered attention (arXiv 2007.04825): similar queries share the work of attending.
#pragma once

#include "weft/ops/attention/method.h"

namespace weft {

inline constexpr int64_t max_clusters = 1024, max_hash_bits = 63;

/// The groups of each sequence's queries, head by head.
struct Clusters {
  /// i32 [tokens, heads], below `count` and below the sequence's length. Any other number counts as the nearest that
  /// is.
  Variable of_queries;
  int64_t count = 0;
  int64_t shortest = 0;  ///< A sequence of fewer tokens is passed over: it is not clustered, and attention gives zeros.
};

/// Hashes the queries, and runs Lloyd's algorithm on the codes. In a sequence of no more queries than there are
/// clusters, each has its own.
Clusters cluster_queries(Variable queries, const Sequences& sequences, int64_t heads, const Clustering& clustering,
                         int64_t shortest = 0);

/// The mean query of each cluster attends for all of its members. Each member then shares out anew the weight that
/// went to the mean's `top_k` best keys, by its own scores. The gradient holds the clusters and those keys fixed.
Variable clustered_attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                             const AttentionOptions& options, const Clusters& clusters, int64_t top_k);

}  // namespace weft
