// Reductions over a warp and a block. Their order is fixed, and every thread gets the same result.
#pragma once

#include "weft/runtime/launch.cuh"

namespace weft::cuda {

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return max(a, b);
  }
};

/// Combines each aligned group of `lanes` lanes, a power of two. All lanes with a bit in `callers` call it.
template <class T, class Combine>
__device__ T warp_reduce(T value, Combine combine, int lanes = warp_size, unsigned callers = all_lanes) {
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2)
    if (distance < lanes) value = combine(value, __shfl_xor_sync(callers, value, distance));
  return value;
}

/// Combines along `threadIdx.x`. The whole block calls it, and is whole warps: a single row of them, or one per row.
template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine, T identity = {}) {
  __shared__ T partial[warp_size];
  value = warp_reduce(value, combine);
  if (blockDim.x == warp_size) return value;
  const int lane = threadIdx.x % warp_size;
  __syncthreads();  // The last call's readers are done.
  if (lane == 0) partial[threadIdx.x / warp_size] = value;
  __syncthreads();
  return warp_reduce(lane < blockDim.x / warp_size ? partial[lane] : identity, combine);
}

}  // namespace weft::cuda
