// The norm of convolutional networks.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// Normalizes each sample of `x` [samples, channels, ...] over each of `groups` runs of channels, in float32. Then it
/// scales and shifts each channel. `scale` and `shift` are [channels] of any float type, and may be absent.
Variable group_norm(Variable x, int64_t groups, Variable scale = {}, Variable shift = {}, float eps = 1e-5f);

/// The same with constants.
Variable group_norm(Variable x, int64_t groups, Tensor scale, Tensor shift, float eps = 1e-5f);

}  // namespace weft
