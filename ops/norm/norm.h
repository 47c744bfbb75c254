// Norms over the last dimension. Their statistics are in float32, and `scale` and `shift` may be absent.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// Normalizes each row of `x` to zero mean and unit variance, then scales and shifts it.
Variable layer_norm(Variable x, Variable scale, Variable shift, float eps);

/// Divides each row by the root of its mean square plus `eps`, then scales it.
Variable rms_norm(Variable x, Variable scale, float eps);

/// Divides each row by its Euclidean length, or by `eps` if that is larger.
Variable unit_norm(Variable x, float eps = 1e-12f);

}  // namespace weft
