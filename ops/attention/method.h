// Ways to attend that cost less than scoring every pair of tokens. docs/attention.md has the maths.
#pragma once

#include "weft/ops/attention/attention.h"

namespace weft {

/// How the queries of each sequence and head are grouped: they are hashed, and the codes are clustered.
struct Clustering {
  int64_t clusters = 100;
  int64_t iterations = 10;  ///< Of Lloyd's algorithm.
  int64_t bits = 32;        ///< Of a code, at most 63.
  bool hash_bias = true;    ///< Whether the hashing planes miss the origin.
  uint64_t seed = 0;        ///< Of the planes.
};

struct AttentionMethod {
  enum Kind {
    full,
    clustered,           ///< Each query takes the result of its cluster's mean.
    improved_clustered,  ///< The same, but it scores the `top_k` best keys of that mean itself.
    linear,              ///< Products of elu + 1 stand in for the softmax. It may be causal.
  };

  Kind kind = full;
  Clustering clustering;
  int64_t top_k = 32;
  int64_t length_limit = 0;  ///< A sequence of at most so many tokens gets full attention, whatever the kind.
};

/// `attention` by any method.
Variable attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                   const AttentionOptions& options, const AttentionMethod& method);

}  // namespace weft
