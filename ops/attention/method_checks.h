// What the methods of attention other than the full one do to their arguments.
#pragma once

#include "weft/ops/attention/attention.h"
#include "weft/ops/attention/op.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/sequence/checks.h"

namespace weft {

/// Checks the operands of self-attention, and repeats each head of keys and values for the queries that it serves.
inline Heads ungroup(Variable queries, Variable& keys, Variable& values, const AttentionOptions& options) {
  Heads heads = checked_heads(queries, keys, values, options);
  const Dim rows = queries.shape()[0];
  require(keys.shape()[0] == rows, "attention: there are {} queries but {} keys", rows, keys.shape()[0]);
  if (heads.group == 1) return heads;
  const int count = heads.count / heads.group;
  for (Variable* x : {&keys, &values})
    *x = reshape(broadcast(reshape(*x, {rows, count, 1, heads.size}), {rows, count, heads.group, heads.size}),
                 queries.shape());
  heads.group = 1;
  return heads;
}

inline int32_t checked_shortest(int64_t shortest) {
  require(0 <= shortest && shortest <= INT32_MAX, "attention: a sequence cannot have {} tokens", shortest);
  return static_cast<int32_t>(shortest);
}

inline std::string describe_shortest(int32_t shortest) {
  return shortest > 1 ? fmt::format(", from {} tokens", shortest) : "";
}

}  // namespace weft
