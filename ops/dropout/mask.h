// The random mask of one dropout, as a function of the key and the element's place.
#pragma once

#include "weft/graph/graph.h"
#include "weft/ops/scramble.h"

namespace weft {

struct Mask {
  uint32_t seed = 0, threshold = 0;
  float gain = 1;

  WEFT_HOST_DEVICE explicit operator bool() const { return threshold != 0; }
  /// What an element is multiplied by.
  WEFT_HOST_DEVICE float operator()(uint32_t row, uint32_t column) const {
    constexpr uint32_t golden_step = 0x9e3779b9U;
    return scramble(scramble(seed + row * golden_step) + column * golden_step) < threshold ? 0 : gain;
  }
};

/// The attributes of one dropout in a graph.
struct DropoutSite {
  float rate = 0;
  uint32_t salt = 0;  ///< Tells it from the graph's other dropouts.

  /// A new site, and the key that it reads: absent at a rate of 0.
  static std::pair<DropoutSite, Variable> add_to(Graph& graph, float rate);

  WEFT_HOST_DEVICE Mask mask(const int32_t* key) const {
    if (!key) return {};
    return {scramble(scramble(scramble(key[0]) + key[1]) + salt), static_cast<uint32_t>(rate * 0x1p32f),
            1 / (1 - rate)};
  }
};

}  // namespace weft
