// Conversions of several codes at once, for kernels whose speed counts.
#pragma once

#include "weft/ops/quantize/codes.h"
#include "weft/runtime/launch.cuh"

namespace weft::int8 {

/// Eight codes as a pack of `T`. Each becomes the low byte of a float whose step is 1, from which the rest is taken
/// away.
template <class T>
__device__ uint4 widen(uint32_t low, uint32_t high) {
  const auto pair = [](uint32_t codes, int first) {
    const uint32_t raised = codes ^ 0x80808080;  // By 128.
    uint32_t bits;
    if constexpr (std::is_same_v<T, __half>) {
      constexpr uint32_t raised_zeros = 0x64806480;  // 1024 + 128, twice.
      const uint32_t halves = __byte_perm(raised, raised_zeros, 0x5150 + first * 0x0101);
      asm volatile("sub.f16x2 %0, %1, %2;" : "=r"(bits) : "r"(halves), "r"(raised_zeros));
    } else {
      constexpr uint32_t raised_zero = 0x4b000080;  // 2^23 + 128.
      const auto one = [&](int byte) {
        return __float_as_uint(__uint_as_float(__byte_perm(raised, raised_zero, 0x7650 + byte)) -
                               __uint_as_float(raised_zero));
      };
      asm volatile("prmt.b32 %0, %1, %2, 0x7632;" : "=r"(bits) : "r"(one(first)), "r"(one(first + 1)));
    }
    return bits;
  };
  return {pair(low, 0), pair(low, 2), pair(high, 0), pair(high, 2)};
}

}  // namespace weft::int8

namespace weft::fp8 {

/// Exact, since a scale is a power of two.
__device__ inline float inverse_of(float scale) {
  return __uint_as_float(2 * __float_as_uint(1) - __float_as_uint(scale));
}

/// Two codes, side by side.
__device__ inline uint16_t encode_pair(float low, float high) {
#if __CUDA_ARCH__ >= 890
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return encode(low) | encode(high) << 8;
#endif
}

}  // namespace weft::fp8
