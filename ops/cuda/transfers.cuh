// Loads and stores for kernels in which every instruction counts. Each takes its condition as an argument, of which the
// compiler would otherwise make a branch. Being volatile, they also stay on their side of `await_inputs`.
#pragma once

#include "weft/ops/cuda/tensor_cores.cuh"

namespace weft::cuda {

/// Has an address computed here, where the kernel is only waiting, and not where it is used.
template <class T>
__device__ T* computed_now(T* address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

#define WEFT_LOAD_PACK(instruction, address, ...)                                                              \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; @p " instruction ".v4.u32 {%0,%1,%2,%3}, " address "; }" \
               : "+r"(otherwise.x), "+r"(otherwise.y), "+r"(otherwise.z), "+r"(otherwise.w)                    \
               : "r"(+wanted), __VA_ARGS__                                                                     \
               : "memory");                                                                                    \
  return otherwise

__device__ inline uint4 load_pack(const void* from, bool wanted, uint4 otherwise = {}) {
  WEFT_LOAD_PACK("ld.global", "[%5]", "l"(from));
}

/// Has L2 evict a `share` of the lines that loads bring in before any others.
struct CachePolicy {
  static constexpr float least_share = 1.f / 16;

  __device__ CachePolicy() { asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(bits)); }
  __device__ explicit CachePolicy(float share) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0, %1;" : "=l"(bits) : "f"(share));
  }

  uint64_t bits;
};

/// For what is read once in a step, such as weights, and should push nothing else out of the caches.
__device__ inline uint4 stream_pack(const void* from, bool wanted, CachePolicy policy = {}, uint4 otherwise = {}) {
  WEFT_LOAD_PACK("ld.global.L1::no_allocate.L2::cache_hint.L2::128B", "[%5], %6", "l"(from), "l"(policy.bits));
}

#undef WEFT_LOAD_PACK

/// Two 16-bit elements, or else zeros.
__device__ inline uint32_t load_pair(const void* from, bool wanted) {
  uint32_t pair = 0;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u32 %0, [%1]; }"
               : "+r"(pair)
               : "l"(from), "r"(+wanted));
  return pair;
}

template <class U>
__device__ void store_pair(std::byte* to, float first, float second, bool wanted) {
  if constexpr (std::is_same_v<U, float>) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p st.global.v2.f32 [%0], {%1, %2}; }" ::"l"(to), "f"(first),
                 "f"(second), "r"(+wanted));
  } else {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u32 [%0], %1; }" ::"l"(to),
                 "r"(round_pair<U>(first, second)), "r"(+wanted));
  }
}

template <class T>
__device__ float2 widen_pair(uint32_t bits) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half22float2(reinterpret_cast<const __half2&>(bits));
  } else {
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000)};
  }
}

}  // namespace weft::cuda
