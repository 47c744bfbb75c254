// Loads of packs that may lie outside their tensor.
#pragma once

#include "weft/ops/cuda/transfers.cuh"

namespace weft::cuda {

/// The choice is made on the raw bits. Behind an `if`, the compiler would merge a pack's 16-bit elements one by one,
/// and so wait for each load before it starts the next.
template <class P>
__device__ P load_if(bool wanted, const typename P::Element* from, const P& otherwise = {}) {
  using Bits = std::conditional_t<sizeof(P) == 2, uint16_t, std::conditional_t<sizeof(P) == 4, uint32_t, uint4>>;
  static_assert(sizeof(Bits) == sizeof(P));
  Bits bits = reinterpret_cast<const Bits&>(otherwise);
  if constexpr (sizeof(P) == pack_bytes) {
    bits = load_pack(from, wanted, bits);
  } else {
    bits = wanted ? *reinterpret_cast<const Bits*>(from) : bits;
  }
  return P::load(reinterpret_cast<const typename P::Element*>(&bits));
}

}  // namespace weft::cuda
