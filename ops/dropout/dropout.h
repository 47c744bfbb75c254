// Dropout, from a counter-based generator: the backward pass draws the mask again, and nothing is stored.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// The input, i32 [2], that keys all of a graph's random draws: a seed and a step, say. The same key and the same batch
/// give the same masks, on every device.
inline constexpr std::string_view random_key_input = "random_key";

/// Zeroes each element with probability `rate`, and divides the others by `1 - rate`. At a rate of 0 it is `x` itself.
Variable dropout(Variable x, float rate);

}  // namespace weft
