// The vector kernel behind `resample_and_transpose`.
#pragma once

#include <cstdint>

#include "weft/runtime/instruction_set.h"

namespace weft {

struct ResampleKernels {
  static constexpr int lanes = 48;

  /// Sums `count` rows of `lanes` bytes, with weights in fixed point, and rounds the sums to bytes.
  void (*blend)(const uint8_t* rows, const int16_t* weights, int count, int fraction_bits, uint8_t* out);

  static const ResampleKernels portable, avx2, avx512;
};

}  // namespace weft
