// Attention on tensor cores, after FlashAttention-2 (arXiv 2307.08691).
//
// A block owns one head of 64 queries, and a warp 16 of those. Keys and values stream through shared memory 64 at a
// time, the next block arriving while this one is used. Scores and the output stay in registers. A head is padded
// with zeros to `Head` elements.
#pragma once

#include "weft/ops/attention/op.h"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/cuda/tensor_cores.cuh"
#include "weft/ops/elementwise/activation.h"

namespace weft::cuda::tiled {

constexpr int widest_head = 128;
constexpr int height = 64;    // Of a tile of queries, and of a block of keys.
constexpr int fragment = 16;  // The side of a tensor core's operand.
constexpr int threads = height / fragment * warp_size;
constexpr int pack = 8;

/// Rows are padded by a pack, so that the eight rows of a matrix load fall in different banks.
template <class T, int Head>
using Tile = T[height][Head + pack];

template <class T, int Head>
struct Shared {
  Tile<T, Head> queries, keys[2], values[2];
};

/// Starts to copy one head of the first `count` rows, and zeros for the others.
template <class T, int Head>
__device__ void load_tile(Tile<T, Head>& tile, const T* first, int64_t stride, int count, int head_size) {
  constexpr int packs = Head / pack;
  WEFT_UNROLL
  for (int i = 0; i < height * packs / threads; ++i) {
    const int index = i * threads + threadIdx.x, row = index / packs, column = index % packs * pack;
    const bool present = row < count && column < head_size;
    copy_async(&tile[row][column], present ? first + row * stride + column : first, present);
  }
}

/// One warp's queries. A lane holds parts of two rows, eight apart: elements 0 and 1 of each sum, and 2 and 3.
template <class T, int Head>
struct Warp {
  using Scores = float[height / 8][4];

  const int lane = threadIdx.x % warp_size, first_row = threadIdx.x / warp_size * fragment;
  uint32_t queries[Head / fragment][4];
  float out[Head / 8][4] = {};
  float peak[2] = {-1e30f, -1e30f}, mass[2] = {};  // Scores are in units of log 2.

  __device__ int row_of(int element) const { return first_row + lane / 4 + element / 2 * 8; }

  __device__ void load_queries(const Tile<T, Head>& tile) {
    WEFT_UNROLL
    for (int d = 0; d < Head / fragment; ++d)
      load_matrices(queries[d], &tile[first_row + lane % 16][d * fragment + lane / 16 * 8]);
  }

  __device__ void score(Scores& scores, const Tile<T, Head>& keys, int count) const {
    WEFT_UNROLL
    for (int k = 0; k < height / fragment; ++k) {
      if (k * fragment >= count) break;
      WEFT_UNROLL
      for (int d = 0; d < Head / fragment; ++d) {
        uint32_t b[4];
        load_matrices(b, &keys[k * fragment + lane % 8 + lane / 16 * 8][d * fragment + lane / 8 % 2 * 8]);
        multiply_add<T>(scores[2 * k], queries[d], b[0], b[1]);
        multiply_add<T>(scores[2 * k + 1], queries[d], b[2], b[3]);
      }
    }
  }

  /// Calls `body(score, row, key)` for each score of this lane.
  template <class Body>
  __device__ void for_each(Scores& scores, const Body& body) const {
    WEFT_UNROLL
    for (int k = 0; k < height / 8; ++k) {
      WEFT_UNROLL
      for (int i = 0; i < 4; ++i) body(scores[k][i], row_of(i), 8 * k + lane % 4 * 2 + i % 2);
    }
  }

  /// Turns scores into weights, and rescales what earlier keys gave.
  __device__ void weigh(Scores& scores) {
    WEFT_UNROLL
    for (int r = 0; r < 2; ++r) {
      float highest = peak[r];
      WEFT_UNROLL
      for (auto& s : scores) highest = fmaxf(highest, fmaxf(s[2 * r], s[2 * r + 1]));
      highest = warp_reduce(highest, Max(), 4);
      const float decay = DeviceMath::exp2(peak[r] - highest);
      peak[r] = highest;
      mass[r] *= decay;
      WEFT_UNROLL
      for (auto& o : out) o[2 * r] *= decay, o[2 * r + 1] *= decay;
      WEFT_UNROLL
      for (auto& s : scores) {
        mass[r] += s[2 * r] = DeviceMath::exp2(s[2 * r] - highest);
        mass[r] += s[2 * r + 1] = DeviceMath::exp2(s[2 * r + 1] - highest);
      }
    }
  }

  __device__ void add_values(const Scores& weights, const Tile<T, Head>& values, int count) {
    WEFT_UNROLL
    for (int k = 0; k < height / fragment; ++k) {
      if (k * fragment >= count) break;
      const float *low = weights[2 * k], *high = weights[2 * k + 1];
      const uint32_t a[4] = {round_pair<T>(low[0], low[1]), round_pair<T>(low[2], low[3]),
                             round_pair<T>(high[0], high[1]), round_pair<T>(high[2], high[3])};
      WEFT_UNROLL
      for (int d = 0; d < Head / fragment; ++d) {
        uint32_t b[4];
        load_matrices<true>(b, &values[k * fragment + lane % 16][d * fragment + lane / 16 * 8]);
        multiply_add<T>(out[2 * d], a, b[0], b[1]);
        multiply_add<T>(out[2 * d + 1], a, b[2], b[3]);
      }
    }
  }

  /// Goes through this warp's own rows of `staging`, so that the stores to global memory are whole packs.
  __device__ void store(Tile<T, Head>& staging, T* first, int64_t stride, int count, int head_size) {
    __syncwarp();
    WEFT_UNROLL
    for (int r = 0; r < 2; ++r) {
      const float total = warp_reduce(mass[r], Sum(), 4), normalizer = total == 0 ? 0 : 1 / total;
      WEFT_UNROLL
      for (int d = 0; d < Head / 8; ++d)
        reinterpret_cast<uint32_t&>(staging[row_of(2 * r)][8 * d + lane % 4 * 2]) =
            round_pair<T>(out[d][2 * r] * normalizer, out[d][2 * r + 1] * normalizer);
    }
    __syncwarp();
    constexpr int packs = Head / pack;
    WEFT_UNROLL
    for (int i = 0; i < fragment * packs / warp_size; ++i) {
      const int index = i * warp_size + lane, row = first_row + index / packs, column = index % packs * pack;
      if (row < count && column < head_size)
        Pack<T, pack>::load(&staging[row][column]).store(first + row * stride + column);
    }
  }
};

template <class T, int Head>
__global__ void __launch_bounds__(threads, Head <= 64 ? 4 : 2) attend_tiles(const PackedOperands<T> a) {
#if WEFT_HAS_TENSOR_CORES
  constexpr float log2_e = 1.44269504f;
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<Shared<T, Head>*>(shared_memory);
  begin_kernel();
  const int head = blockIdx.x % a.heads.count, size = a.heads.size;
  const QueryTile tile = a.tile(blockIdx.x / a.heads.count, height);
  const int rows = tile.queries.size(), keys = a.visible(tile, tile.place + rows - 1);
  if (rows <= 0) return;

  const auto load_block = [&](int first) {
    if (first < keys) {
      const int row = tile.keys.begin + first, column = a.key_column(head), stage = first / height % 2;
      load_tile<T, Head>(shared.keys[stage], a.keys[row] + column, a.keys.stride, keys - first, size);
      load_tile<T, Head>(shared.values[stage], a.values[row] + column, a.values.stride, keys - first, size);
    }
    commit_copies();
  };
  if (keys > 0)
    load_tile<T, Head>(shared.queries, a.queries[tile.queries.begin] + a.query_column(head), a.queries.stride, rows,
                       size);
  load_block(0);

  Warp<T, Head> warp;
  for (int first = 0; first < keys; first += height) {
    if (first > 0) __syncthreads();  // Every warp is done with the stage that is about to be filled.
    load_block(first + height);
    await_copies<1>();
    __syncthreads();
    if (first == 0) warp.load_queries(shared.queries);
    const int stage = first / height % 2, place = tile.place + warp.first_row;
    const int count = a.visible(tile, place + fragment - 1) - first;
    if (warp.first_row >= rows || count <= 0) continue;

    float scores[height / 8][4] = {};
    warp.score(scores, shared.keys[stage], count);
    warp.for_each(scores, [&](float& score, int, int) { score *= a.heads.scale * log2_e; });
    if (a.biases)
      warp.for_each(scores, [&](float& score, int row, int key) {
        score += log2_e * a.bias(head, first + key - tile.place - row);
      });
    if (a.visible(tile, place) < first + height)
      warp.for_each(scores, [&](float& score, int row, int key) {
        if (first + key >= a.visible(tile, tile.place + row)) score = -INFINITY;
      });
    warp.weigh(scores);
    warp.add_values(scores, shared.values[stage], count);
  }
  warp.store(shared.queries, a.out[tile.queries.begin] + a.query_column(head), a.out.stride, rows, size);
#endif
}

template <class T, int Head = 32>
void attend(const PackedOperands<T>& operands, const Context& context) {
  if constexpr (Head < widest_head)
    if (operands.heads.size > Head) return attend<T, Head + 32>(operands, context);
  const unsigned blocks = operands.tile_count(height) * operands.heads.count;
  launch(context, attend_tiles<T, Head>, {blocks, threads, sizeof(Shared<T, Head>)}, operands);
}

}  // namespace weft::cuda::tiled
