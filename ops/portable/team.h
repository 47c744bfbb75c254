// What a portable step is written in. A team is a warp on the GPU and one thread on the CPU. All of its members make
// the same calls, and get the same results. Sums have a fixed order.
#pragma once

#include <cmath>

#include "weft/ops/softmax/peak.h"

#ifdef __CUDACC__
#include "weft/ops/cuda/reduce.cuh"
#endif

namespace weft::team {

#ifdef __CUDA_ARCH__
constexpr int size = cuda::warp_size;
__device__ inline int rank() { return threadIdx.x % size; }
/// Behind this, each member sees what the others have written.
__device__ inline void sync() { __syncwarp(); }
/// A bit for each member.
__device__ inline uint32_t ballot(bool vote) { return __ballot_sync(cuda::all_lanes, vote); }
__device__ inline int total(int own) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(cuda::all_lanes, own);
#else
  return cuda::warp_reduce(own, cuda::Sum());
#endif
}
#else
constexpr int size = 1;
WEFT_HOST_DEVICE inline int rank() { return 0; }
WEFT_HOST_DEVICE inline void sync() {}
WEFT_HOST_DEVICE inline uint32_t ballot(bool vote) { return vote; }
WEFT_HOST_DEVICE inline int total(int own) { return own; }
#endif

/// Calls `body(i)` for this member's share of the numbers below `count`. A number always falls to the same member.
template <class Body>
WEFT_HOST_DEVICE void share(int count, const Body& body) {
  for (int i = rank(); i < count; i += size) body(i);
}

/// Combines `term(i)` over the numbers below `count`, which are shared as above.
template <class T, class Term, class Combine>
WEFT_HOST_DEVICE T reduce(int count, T identity, const Term& term, const Combine& combine) {
  constexpr int chains = size == 1 ? 8 : 4;  // They fill a vector, or keep loads in flight.
  T partial[chains];
  for (T& value : partial) value = identity;
  int i = rank();
  for (; i + (chains - 1) * size < count; i += chains * size)
    for (int chain = 0; chain < chains; ++chain) partial[chain] = combine(partial[chain], term(i + chain * size));
  for (; i < count; i += size) partial[0] = combine(partial[0], term(i));
  for (int chain = 1; chain < chains; ++chain) partial[0] = combine(partial[0], partial[chain]);
#ifdef __CUDA_ARCH__
  return cuda::warp_reduce(partial[0], combine);
#else
  return partial[0];
#endif
}

template <class Term>
WEFT_HOST_DEVICE auto sum(int count, const Term& term) {
  using T = decltype(term(0));
  return reduce(count, T{}, term, [](T a, T b) { return a + b; });
}

/// It is finite even if no term is.
template <class Term>
WEFT_HOST_DEVICE float peak(int count, const Term& term) {
  return reduce(count, +lowest_peak, term, [](float a, float b) { return a > b ? a : b; });
}

/// The whole team calls `body(i)` for each number below `count` of which `holds(i)`, in rising order.
template <class Holds, class Body>
WEFT_HOST_DEVICE void for_each_where(int count, const Holds& holds, const Body& body) {
  for (int first = 0; first < count; first += size) {
    const int own = first + rank();
    for (uint32_t found = ballot(own < count && holds(own)); found; found &= found - 1) {
#ifdef __CUDA_ARCH__
      body(first + __ffs(found) - 1);
#else
      body(first);
#endif
    }
  }
}

}  // namespace weft::team
