// The tile products that attention and its gradient are made of, on tensor cores.
//
// A block owns 64 rows of one head, and a warp 16 of those. The rows that they meet stream through shared memory 64 at
// a time. A head is padded with zeros to `Head` elements. In any sum, a lane holds parts of two rows, eight apart:
// elements 0 and 1, and 2 and 3.
#pragma once

#include "weft/ops/cuda/tensor_cores.cuh"

namespace weft::cuda::tiled {

constexpr int widest_head = 128;
constexpr int height = 64;
constexpr int fragment = 16;  // The side of a tensor core's operand.
constexpr int threads = height / fragment * warp_size;
constexpr int pack = 8;

/// Rows are padded by a pack, so that the eight rows of a matrix load fall in different banks.
template <class T, int Head>
using Tile = T[height][Head + pack];

/// A warp's rows against a tile's.
using Scores = float[height / 8][4];

template <class T, int Head>
struct Tiles {
  using Operand = uint32_t[Head / fragment][4];  ///< A warp's rows, as the tensor cores take them.
  using Sums = float[Head / 8][4];               ///< A warp's rows of an output.

  const int head_size;
  const int lane = threadIdx.x % warp_size, first_row = threadIdx.x / warp_size * fragment;

  __device__ int row_of(int element) const { return first_row + lane / 4 + element / 2 * 8; }

  /// Starts to copy one head of `count` rows, and zeros for the others. The whole block calls it.
  __device__ void fetch(Tile<T, Head>& tile, const Rows<T>& rows, int first, int count, int head_column) const {
    constexpr int packs = Head / pack;
    const T* corner = rows[first] + head_column;
    WEFT_UNROLL
    for (int i = 0; i < height * packs / threads; ++i) {
      const int index = i * threads + threadIdx.x, row = index / packs, column = index % packs * pack;
      const bool present = row < count && column < head_size;
      copy_async(&tile[row][column], present ? corner + row * rows.stride + column : corner, present);
    }
  }

  __device__ void load(Operand& operand, const Tile<T, Head>& tile) const {
    WEFT_UNROLL
    for (int d = 0; d < Head / fragment; ++d)
      load_matrices(operand[d], &tile[first_row + lane % 16][d * fragment + lane / 16 * 8]);
  }

  /// `scores += own tile^T`, over the tile's first `count` rows.
  __device__ void add_dots(Scores& scores, const Operand& own, const Tile<T, Head>& tile, int count) const {
    WEFT_UNROLL
    for (int k = 0; k < height / fragment; ++k) {
      if (k * fragment >= count) break;
      WEFT_UNROLL
      for (int d = 0; d < Head / fragment; ++d) {
        uint32_t b[4];
        load_matrices(b, &tile[k * fragment + lane % 8 + lane / 16 * 8][d * fragment + lane / 8 % 2 * 8]);
        multiply_add<T>(scores[2 * k], own[d], b[0], b[1]);
        multiply_add<T>(scores[2 * k + 1], own[d], b[2], b[3]);
      }
    }
  }

  /// `sums += weights tile`, over the tile's first `count` rows.
  __device__ void add_weighted(Sums& sums, const Scores& weights, const Tile<T, Head>& tile, int count) const {
    WEFT_UNROLL
    for (int k = 0; k < height / fragment; ++k) {
      if (k * fragment >= count) break;
      const float *low = weights[2 * k], *high = weights[2 * k + 1];
      const uint32_t a[4] = {round_pair<T>(low[0], low[1]), round_pair<T>(low[2], low[3]),
                             round_pair<T>(high[0], high[1]), round_pair<T>(high[2], high[3])};
      WEFT_UNROLL
      for (int d = 0; d < Head / fragment; ++d) {
        uint32_t b[4];
        load_matrices<true>(b, &tile[k * fragment + lane % 16][d * fragment + lane / 16 * 8]);
        multiply_add<T>(sums[2 * d], a, b[0], b[1]);
        multiply_add<T>(sums[2 * d + 1], a, b[2], b[3]);
      }
    }
  }

  /// Calls `body(row, column, elements...)` for each of this lane's places in `scores`.
  template <class Body, class... Each>
  __device__ void for_each(const Body& body, Each&... scores) const {
    WEFT_UNROLL
    for (int k = 0; k < height / 8; ++k) {
      WEFT_UNROLL
      for (int i = 0; i < 4; ++i) body(row_of(i), 8 * k + lane % 4 * 2 + i % 2, scores[k][i]...);
    }
  }

  /// Writes the sums, times a factor for each of a lane's two rows. They go through this warp's own rows of `staging`,
  /// so that the stores to global memory are whole packs.
  __device__ void store(const Sums& sums, float2 factors, Tile<T, Head>& staging, const Rows<T>& rows, int first,
                        int count, int head_column) const {
    __syncwarp();
    WEFT_UNROLL
    for (int d = 0; d < Head / 8; ++d) {
      const auto pair = [&](int element) {
        return reinterpret_cast<uint32_t*>(&staging[row_of(element)][8 * d + lane % 4 * 2]);
      };
      *pair(0) = round_pair<T>(sums[d][0] * factors.x, sums[d][1] * factors.x);
      *pair(2) = round_pair<T>(sums[d][2] * factors.y, sums[d][3] * factors.y);
    }
    __syncwarp();
    constexpr int packs = Head / pack;
    WEFT_UNROLL
    for (int i = 0; i < fragment * packs / warp_size; ++i) {
      const int index = i * warp_size + lane, row = first_row + index / packs, column = index % packs * pack;
      if (row < count && column < head_size)
        Pack<T, pack>::load(&staging[row][column]).store(rows[first + row] + head_column + column);
    }
  }
};

}  // namespace weft::cuda::tiled
