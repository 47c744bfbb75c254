// The hash from which dropout and sampling make their random numbers.
#pragma once

#include <cstdint>

#include "weft/ops/rows.h"

namespace weft {

/// A bijection on 32 bits in which each input bit flips about half of the output's.
WEFT_HOST_DEVICE inline uint32_t scramble(uint32_t x) {
  x = (x ^ x >> 16) * 0x7feb352dU;
  x = (x ^ x >> 15) * 0x846ca68bU;
  return x ^ x >> 16;
}

}  // namespace weft
