// Distributions over the last dimension of f32 logits. A row with a NaN, or with no finite logit, gives NaN.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

inline constexpr int64_t max_softmax_width = 1 << 30;

Variable softmax(Variable logits);

/// With `others`, the logarithm of the softmax plus `exp(others)`: that sums the distributions of an ensemble.
Variable log_softmax(Variable logits, Variable others = {});

/// The entry `indices[i]` in row i of the log-softmax of `logits` [rows, width], or NaN if there is no such entry.
Variable log_probability(Variable logits, Variable indices);

}  // namespace weft
