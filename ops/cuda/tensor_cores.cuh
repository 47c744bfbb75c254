// The warp-level matrix instructions of compute capability 8.0, and the copies that feed them.
#pragma once

#include <type_traits>

#include "weft/ops/cuda/packs.cuh"

// Kernels that use these are compiled empty for older GPUs, and never chosen there.
#define WEFT_HAS_TENSOR_CORES (__CUDA_ARCH__ >= 800)

namespace weft::cuda {

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// Starts to copy to shared memory, or to write zeros there if `present` is false.
template <int Bytes = pack_bytes>
__device__ void copy_async(void* to, const void* from, bool present) {
  if constexpr (Bytes == pack_bytes) {  // Only whole packs can pass L1 by.
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(present ? Bytes : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(present ? Bytes : 0), "n"(Bytes)
                 : "memory");
  }
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for this thread's copies, but for its last `Pending` commits.
template <int Pending>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Loads four 8 x 8 matrices. Lane i names row i % 8 of matrix i / 8, and receives a pair from each.
template <bool Transposed = false>
__device__ void load_matrices(uint32_t (&pairs)[4], const void* row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

/// `sum` (16 x 8) += `a` (16 x 16) times `b` (16 x 8). Lane l holds columns 2 (l % 4) and the next, of rows l / 4 and
/// l / 4 + 8 of the sum.
template <class T>
__device__ void multiply_add(float (&sum)[4], const uint32_t (&a)[4], uint32_t b_low, uint32_t b_high) {
#define WEFT_MMA(type)                                             \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (std::is_same_v<T, __half>) {
    WEFT_MMA("f16");
  } else {
    WEFT_MMA("bf16");
  }
#undef WEFT_MMA
}

/// Two floats, rounded and side by side in one register.
template <class T>
__device__ uint32_t round_pair(float low, float high) {
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  }
}

}  // namespace weft::cuda
