// For softmaxes that keep a peak, and weights of `exp(score - peak)` whose sum is their mass.
#pragma once

#include <cmath>

#include "weft/ops/rows.h"

namespace weft {

/// Where a peak starts. It is finite, so that a score of minus infinity has the weight zero.
inline constexpr float lowest_peak = -1e30f;

/// The logarithm of the softmax's denominator. It stays finite if there are no scores.
WEFT_HOST_DEVICE inline float log_mass(float peak, float mass) {
#ifdef __CUDA_ARCH__
  return mass == 0 ? 0 : peak + __logf(mass);
#else
  return mass == 0 ? 0 : peak + logf(mass);
#endif
}

}  // namespace weft
