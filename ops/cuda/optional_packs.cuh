// Loads of packs that may lie outside their tensor.
#pragma once

#include "weft/ops/cuda/transfers.cuh"

namespace weft::cuda {

/// Zeros if it is not `wanted`. Behind an `if`, the compiler would merge a pack's 16-bit elements one by one, and so
/// wait for each load before it starts the next.
template <class P>
__device__ P load_if(bool wanted, const typename P::Element* from) {
  if constexpr (sizeof(P) == pack_bytes) {
    const uint4 bits = load_pack(from, wanted);
    return P::load(reinterpret_cast<const typename P::Element*>(&bits));
  } else {
    return wanted ? P::load(from) : P{};
  }
}

}  // namespace weft::cuda
