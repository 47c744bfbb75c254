// Cross-entropy.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

struct CrossEntropy {
  Variable loss;         ///< f32 []: the weighted sum over the rows.
  Variable predictions;  ///< i32 [rows]: the class with the highest logit.
};

/// For `logits` [rows, classes], `labels` i32 [rows] and `weights` f32 [rows]. A row of weight 0 is ignored, as spare
/// rows are; one over the count of labels gives the mean. `smoothing` spreads that share of each label evenly over all
/// classes, as in PyTorch. Logits that come straight from `linear` are never held whole.
CrossEntropy cross_entropy(Variable logits, Variable labels, Variable weights, float smoothing = 0);

}  // namespace weft
