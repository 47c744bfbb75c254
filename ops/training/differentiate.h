// Reverse-mode differentiation. It adds ordinary ops, so a backward pass is rewritten and planned like any graph.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

struct GradientOptions {
  /// The gradient of `result`, with its type. It may be absent for a scalar, and is then 1.
  Variable start;
  /// Keep only the inputs of norms, and compute the other activations again where the backward pass needs them.
  bool recompute = false;
};

/// The gradient of `result` with respect to each of `variables`, in its type; absent where `result` does not depend on
/// it.
std::vector<Variable> gradients(Variable result, const std::vector<Variable>& variables,
                                const GradientOptions& options = {});

}  // namespace weft
