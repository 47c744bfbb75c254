// The tile products that attention and its gradient are made of, on tensor cores.
//
// A warpgroup owns 64 rows of one head, and a warp 16 of those. The rows that they meet stream through shared memory 64
// at a time. A head is padded with zeros to `Head` elements. In any sum, a lane holds parts of two rows, eight apart:
// elements 0 and 1, and 2 and 3. On Hopper the four warps make each product together, in the same layout, so all
// of them call everything here but `for_each`.
#pragma once

#include "weft/ops/cuda/warpgroups.cuh"

namespace weft::cuda::tiled {

constexpr int widest_head = 128;
constexpr int height = 64;
constexpr int fragment = 16;  // The side of a tensor core's operand.
constexpr int threads = height / fragment * warp_size;
constexpr int pack = 8;

template <int Head>
struct HeadTile {
  static constexpr int packs_per_panel = tile_columns / pack;

  Tile<height> panels[(Head + tile_columns - 1) / tile_columns];

  __device__ uint4* at(int row, int index) {
    return panels[index / packs_per_panel].pack(row, index % packs_per_panel);
  }
  __device__ TileSlice columns(int step) const { return {panels[step / steps_per_tile], 0, step % steps_per_tile}; }
};

/// A warp's rows against a tile's.
using Scores = float[height / 8][4];

/// The sums of `Columns` columns from `first`, as Hopper's products take them.
template <int Columns>
__device__ auto& flat(float (*sums)[4], int first) {
  return reinterpret_cast<float(&)[Columns / 2]>(sums[first / 8]);
}

/// Calls `body(k)` for each fragment k that holds some of a tile's first `count` rows.
template <class Body>
__device__ void for_fragments(int count, const Body& body) {
  WEFT_UNROLL
  for (int k = 0; k < height / fragment; ++k)
    if (k * fragment < count) body(k);
}

template <class T, int Head>
struct Tiles {
  using Weights = uint32_t[height / fragment][4];  ///< Scores, rounded, as the tensor cores take them.
  using Sums = float[Head / 8][4];                 ///< A warp's rows of an output.

  const int head_size;
  const int lane = threadIdx.x % warp_size, first_row = uniform(threadIdx.x % threads / warp_size * fragment);

  __device__ int row_of(int element) const { return first_row + lane / 4 + element / 2 * 8; }

  /// Starts to copy one head of `count` rows, and zeros for the others.
  __device__ void fetch(HeadTile<Head>& tile, const Rows<T>& rows, int first, int count, int head_column) const {
    constexpr int packs = HeadTile<Head>::packs_per_panel, row_step = threads / packs;
    WEFT_UNROLL
    for (int panel = 0; panel * tile_columns < Head; ++panel) {
      const int row = threadIdx.x / packs, index = panel * packs + threadIdx.x % packs;
      const int present_rows = index * pack < head_size ? count - row : 0;
      const T* from = rows[first + row] + head_column + index * pack;
      uint4* to = tile.at(row, index);
      WEFT_UNROLL
      for (int down = 0; down < height; down += row_step, from += row_step * rows.stride)
        copy_async(to + down * packs, down < present_rows ? from : rows.data, down < present_rows);
    }
  }

  /// Waits until all that has been fetched is there, and until every warp is done with what it read before.
  __device__ void await_fetches() const {
    await_copies<0>();
#if WEFT_IS_HOPPER
    publish_to_copies();
#endif
    __syncthreads();
  }

  /// `scores += own tile^T`, over at least the tile's first `count` rows. It may go on until `finish`.
  // The own rows are not kept in registers from one call to the next: ptxas 13.0 gives those registers to other values.
  template <bool Adds = true>
  __device__ void add_dots(Scores& scores, HeadTile<Head>& own, HeadTile<Head>& tile, int count) const {
#if WEFT_IS_HOPPER
    pin(flat<height>(scores, 0));
    begin_products();
    start_product<T, false, Adds>(flat<height>(scores, 0), own.columns(0), tile.columns(0));
    WEFT_UNROLL
    for (int d = 1; d < Head / fragment; ++d)
      start_product<T>(flat<height>(scores, 0), own.columns(d), tile.columns(d));
    commit_products();
#else
    WEFT_UNROLL
    for (int i = 0; !Adds && i < height / 2; ++i) scores[i / 4][i % 4] = 0;
    uint32_t a[Head / fragment][4];
    WEFT_UNROLL
    for (int d = 0; d < Head / fragment; ++d) load_matrices(a[d], own.at(first_row + lane % 16, 2 * d + lane / 16));
    for_fragments(count, [&](int k) {
      WEFT_UNROLL
      for (int d = 0; d < Head / fragment; ++d) {
        uint32_t b[4];
        load_matrices(b, tile.at(k * fragment + lane % 8 + lane / 16 * 8, 2 * d + lane / 8 % 2));
        multiply_add<T>(scores[2 * k], a[d], b[0], b[1]);
        multiply_add<T>(scores[2 * k + 1], a[d], b[2], b[3]);
      }
    });
#endif
  }

  __device__ void set_dots(Scores& scores, HeadTile<Head>& own, HeadTile<Head>& tile, int count) const {
    add_dots<false>(scores, own, tile, count);
  }

  __device__ static void round(Weights& weights, const Scores& scores) {
    WEFT_UNROLL
    for (int i = 0; i < height / 4; ++i)
      weights[i / 4][i % 4] = round_pair<T>(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
  }

  /// `sums += weights tile`. The weights of the rows from `count` on are zeros. It may go on until `finish`.
  __device__ void add_weighted(Sums& sums, const Weights& weights, HeadTile<Head>& tile, int count) const {
#if WEFT_IS_HOPPER
    constexpr int first_columns = Head < tile_columns ? Head : tile_columns;
    pin(flat<Head>(sums, 0));
    begin_products();
    WEFT_UNROLL
    for (int k = 0; k < height / fragment; ++k) {
      start_product<T, true>(flat<first_columns>(sums, 0), weights[k], TileSlice(tile.panels[0], k * fragment, 0));
      if constexpr (Head > tile_columns)
        start_product<T, true>(flat<Head - tile_columns>(sums, tile_columns), weights[k],
                               TileSlice(tile.panels[1], k * fragment, 0));
    }
    commit_products();
#else
    for_fragments(count, [&](int k) {
      WEFT_UNROLL
      for (int d = 0; d < Head / fragment; ++d) {
        uint32_t b[4];
        load_matrices<true>(b, tile.at(k * fragment + lane % 16, 2 * d + lane / 16));
        multiply_add<T>(sums[2 * d], weights[k], b[0], b[1]);
        multiply_add<T>(sums[2 * d + 1], weights[k], b[2], b[3]);
      }
    });
#endif
  }

  /// Waits for the products into these sums, but not for the `Later` ones that were started after them.
  template <int Later = 0, int... Groups>
  __device__ static void finish(float (&... sums)[Groups][4]) {
#if WEFT_IS_HOPPER
    await_products<Later>();
    (pin(flat<8 * Groups>(sums, 0)), ...);
#endif
  }

  /// Calls `body(row, column, elements...)` for this lane's places in `scores`, in at least the first `count` columns.
  template <class Body, class... Each>
  __device__ void for_each(int count, const Body& body, Each&... scores) const {
    for_fragments(count, [&](int k) {
      WEFT_UNROLL
      for (int i = 0; i < 8; ++i)
        body(row_of(i % 4), k * fragment + i / 4 * 8 + lane % 4 * 2 + i % 2, scores[2 * k + i / 4][i % 4]...);
    });
  }

  /// Writes the sums, times a factor. They go through this warp's own rows of `staging`, so that the stores to global
  /// memory are whole packs.
  __device__ void store(const Sums& sums, float factor, HeadTile<Head>& staging, const Rows<T>& rows, int first,
                        int count, int head_column) const {
    __syncwarp();
    WEFT_UNROLL
    for (int d = 0; d < Head / 8; ++d) {
      const auto pair = [&](int element) {
        return reinterpret_cast<uint32_t*>(staging.at(row_of(element), d)) + lane % 4;
      };
      *pair(0) = round_pair<T>(sums[d][0] * factor, sums[d][1] * factor);
      *pair(2) = round_pair<T>(sums[d][2] * factor, sums[d][3] * factor);
    }
    __syncwarp();
    constexpr int packs = Head / pack;
    WEFT_UNROLL
    for (int i = 0; i < fragment * packs / warp_size; ++i) {
      const int index = i * warp_size + lane, row = first_row + index / packs, column = index % packs * pack;
      if (row < count && column < head_size)
        *reinterpret_cast<uint4*>(rows[first + row] + head_column + column) = *staging.at(row, index % packs);
    }
  }
};

}  // namespace weft::cuda::tiled
