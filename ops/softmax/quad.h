// Four logits that one instruction loads.
#pragma once

#include <cmath>
#include <cstdint>

#include "weft/ops/rows.h"

namespace weft {

struct alignas(16) Quad {
  float values[4];
};

/// The logits from `4 * index` on, with minus infinity in place of those from `count` on.
WEFT_HOST_DEVICE inline Quad load_quad(const float* logits, int count, int index) {
  if (4 * index + 4 <= count && reinterpret_cast<uintptr_t>(logits) % sizeof(Quad) == 0)
    return reinterpret_cast<const Quad*>(logits)[index];
  Quad quad;
  WEFT_UNROLL
  for (int i = 0; i < 4; ++i) quad.values[i] = 4 * index + i < count ? logits[4 * index + i] : -INFINITY;
  return quad;
}

}  // namespace weft
