// How the tiles that a block of attention's gradient meets come into shared memory: the next while one is used.
#pragma once

#include "weft/ops/attention/gradient.h"
#include "weft/ops/attention/tiles.cuh"

namespace weft::cuda::tiled {

constexpr int stages = 2;

template <class T>
struct GradientArguments : GradientOperands<T> {
  CUtensorMap streamed[2];  ///< Only on Hopper.
  float* column_sums[2];    ///< If they are wanted: for each result, a row for each tile.
};

template <int Head>
struct GradientShared {
  HeadTile<Head> own[2], streamed[stages][2];
  alignas(8) float notes[stages][2][height];  ///< Of streamed queries: the two fields of a SoftmaxNote.
  Barrier full[stages];

  __device__ void set_up() {
#if WEFT_IS_HOPPER
    if (threadIdx.x < stages) full[threadIdx.x].set_up(1);
    __syncthreads();
#endif
  }
};

/// Brings the rows from `begin` to `end` through the stages, a tile at each step, and again for each further head.
/// Hopper's copy engine fills a tile up with the rows and columns that follow, so those must meet zeros.
template <class T, int Head, bool OfQueries>
struct Stream {
  const GradientArguments<T>& a;
  GradientShared<Head>& shared;
  const int begin, end, end_head;
  int head, column, first = begin, stage = 0;

  __device__ void fetch_next() {
    if (head < end_head) {
      fetch_tiles();
      if (const int field = threadIdx.x / height, row = threadIdx.x % height; OfQueries)
        copy_async<sizeof(float)>(&shared.notes[stage][field][row],
                                  &a.note(min(first + row, end - 1), head).log_mass + field, true);
      if ((first += height) >= end) first = begin, ++head, column += a.heads.size;
      stage ^= 1;
    }
    commit_copies();
  }

  /// Waits for a step's tiles, and until every warp is done with those of the step before.
  __device__ void await(unsigned step) const {
    await_copies<0>();
    __syncthreads();
#if WEFT_IS_HOPPER
    shared.full[step % stages].wait(step / stages);
#endif
  }

  __device__ void fetch_tiles() const {
    auto& pair = shared.streamed[stage];
#if WEFT_IS_HOPPER
    if (uniform(threadIdx.x) != threads - warp_size || !is_elected_lane()) return;
    shared.full[stage].arrive_expecting(sizeof pair);
    WEFT_UNROLL
    for (int i = 0; i < 2 * sizeof pair[0] / sizeof(Tile<height>); ++i)
      load_tile(&pair[i % 2].panels[i / 2], a.streamed[i % 2], first, column + i / 2 * tile_columns,
                shared.full[stage]);
#else
    const Tiles<T, Head> tiles{a.heads.size};
    tiles.fetch(pair[0], OfQueries ? a.queries : a.keys, first, end - first, column);
    tiles.fetch(pair[1], OfQueries ? a.out_gradient : a.values, first, end - first, column);
#endif
  }
};

}  // namespace weft::cuda::tiled
