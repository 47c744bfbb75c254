// Copies of tiles that are read once in a step, and should push nothing else out of L2.
#pragma once

#include "weft/ops/cuda/tile_copies.cuh"
#include "weft/ops/cuda/transfers.cuh"

namespace weft::cuda {

/// As `load_tile`.
__device__ inline void stream_tile(void* to, const CUtensorMap& map, int row, int column, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(barrier.address()), "l"(CachePolicy().bits)
      : "memory");
}

}  // namespace weft::cuda
