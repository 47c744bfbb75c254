// Sums down the columns of a tile that a kernel has just put in shared memory.
#pragma once

#include "weft/ops/cuda/tile_copies.cuh"
#include "weft/ops/cuda/transfers.cuh"

namespace weft::cuda {

/// Four warps call it, and each takes 16 columns of every panel. They write the first `count` sums to `out`.
template <class T, int Height, int Panels>
__device__ void sum_tile_columns(Tile<Height> (&panels)[Panels], float* out, int count) {
  constexpr int side = 16;
  const int warp = threadIdx.x / warp_size % 4, lane = threadIdx.x % warp_size;
  WEFT_UNROLL
  for (int panel = 0; panel < Panels; ++panel) {
    float sums[2] = {};  // Of a quarter of the rows of two columns, eight apart.
    WEFT_UNROLL
    for (int top = 0; top < Height; top += side) {
      uint32_t pairs[4];
      load_matrices<true>(pairs, panels[panel].pack(top + lane % side, 2 * warp + lane / side));
      WEFT_UNROLL
      for (int i = 0; i < 4; ++i) sums[i / 2] += widen_pair<T>(pairs[i]).x + widen_pair<T>(pairs[i]).y;
    }
    const bool second = lane % 2;
    float sum = (second ? sums[1] : sums[0]) + __shfl_xor_sync(all_lanes, second ? sums[0] : sums[1], 1);
    sum += __shfl_xor_sync(all_lanes, sum, 2);
    const int column = panel * tile_columns + warp * side + second * 8 + lane / 4;
    if (lane % 4 < 2 && column < count) out[column] = sum;
  }
}

}  // namespace weft::cuda
