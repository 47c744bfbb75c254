// Attention on tensor cores, after FlashAttention-2 (arXiv 2307.08691). A block owns one head of a tile of queries.
// The next keys and values arrive while these are used. Scores and the output stay in registers.
#pragma once

#include "weft/ops/attention/operands.h"
#include "weft/ops/attention/tiles.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/elementwise/activation.h"

namespace weft::cuda::tiled {

template <int Head>
struct ForwardShared {
  HeadTile<Head> queries, keys[2], values[2];
};

/// The softmaxes of a lane's two rows, over the dot products seen so far. Its masses are of this lane's columns only.
struct RunningSoftmax {
  float gain;  ///< From a dot product to the logarithm of a weight, in base 2.
  float peak[2] = {-1e30f, -1e30f}, mass[2] = {};

  /// Turns the first `count` columns into weights, and rescales what earlier keys gave.
  template <class Sums>
  __device__ void weigh(Scores& scores, int count, Sums& out) {
    float highest[2] = {peak[0], peak[1]}, offset[2];
    const auto for_each = [&](auto body) {
      for_fragments(count, [&](int k) {
        WEFT_UNROLL
        for (int i = 0; i < 8; ++i) body(scores[2 * k + i / 4][i % 4], i % 4 / 2);
      });
    };
    for_each([&](float score, int r) { highest[r] = fmaxf(highest[r], score); });
    WEFT_UNROLL
    for (int r = 0; r < 2; ++r) {
      highest[r] = warp_reduce(highest[r], Max(), 4);
      const float decay = DeviceMath::exp2((peak[r] - highest[r]) * gain);
      peak[r] = highest[r], offset[r] = highest[r] * gain;
      mass[r] *= decay;
      WEFT_UNROLL
      for (auto& o : out) o[2 * r] *= decay, o[2 * r + 1] *= decay;
    }
    for_each([&](float& score, int r) { mass[r] += score = DeviceMath::exp2(score * gain - offset[r]); });
  }
};

template <class T, int Head>
__global__ void __launch_bounds__(threads, Head <= 64 ? 5 : 2) attend_tiles(const PackedOperands<T> a) {
#if WEFT_HAS_TENSOR_CORES
  extern __shared__ Tile<height> shared_memory[];
  auto& shared = *reinterpret_cast<ForwardShared<Head>*>(shared_memory);
  begin_kernel();
  const int head = blockIdx.x % a.heads.count;
  // The last tiles go first: they see the most keys, and their rows are the likeliest to be in L2.
  const Tiling::Tile tile = a.query_tiling.tile((gridDim.x - 1 - blockIdx.x) / a.heads.count, height);
  const int top = tile.rows.begin, rows = tile.rows.size();
  if (rows <= 0) return;
  const Pairing pairing = a.pairing(tile.sequence);
  const int begin = pairing.keys.begin, end = pairing.end_key(tile.rows.end - 1);

  const Tiles<T, Head> tiles{a.heads.size};
  const auto fetch_keys = [&](int first, int stage) {
    if (first < end) {
      tiles.fetch(shared.keys[stage], a.keys, first, end - first, a.key_column(head));
      tiles.fetch(shared.values[stage], a.values, first, end - first, a.key_column(head));
    }
    commit_copies();
  };
  if (begin < end) tiles.fetch(shared.queries, a.queries, top, rows, a.query_column(head));
  fetch_keys(begin, 0);

  typename Tiles<T, Head>::Sums out = {};
  RunningSoftmax softmax{a.heads.scale * log2_e};
  const bool plain = !a.biases && !a.random_key, has_rows = tiles.first_row < rows;
  const int seen_by_all = pairing.end_key(top + tiles.first_row);
  for (int first = begin, stage = 0; first < end; first += height, stage ^= 1) {
    tiles.await_fetches();

    const int count = end - first;
    Scores scores = {};
    tiles.add_dots(scores, shared.queries, shared.keys[stage], count);
    fetch_keys(first + height, stage ^ 1);
    tiles.finish(scores);

    if (has_rows && plain && first + height <= seen_by_all) {
      softmax.weigh(scores, height, out);
    } else if (has_rows) {
      if (a.biases)
        tiles.for_each(
            count,
            [&, unscale = 1 / a.heads.scale](int row, int key, float& score) {
              score += unscale * a.bias(head, first + key - pairing.place(top + row));
            },
            scores);
      tiles.for_each(
          count,
          [&](int row, int key, float& score) { score = key < pairing.end_key(top + row) - first ? score : -INFINITY; },
          scores);
      softmax.weigh(scores, count, out);
      if (const Mask mask = a.mask())
        tiles.for_each(
            count,
            [&](int row, int key, float& weight) { weight *= mask(a.softmax_index(top + row, head), first + key); },
            scores);
    }
    typename Tiles<T, Head>::Weights weights;
    tiles.round(weights, scores);
    tiles.add_weighted(out, weights, shared.values[stage], count);
    tiles.finish(out);
  }

  const auto finish = [&](int r) {
    const float mass = warp_reduce(softmax.mass[r], Sum(), 4);
    if (const int row = tiles.row_of(2 * r); row < rows && tiles.lane % 4 == 0)
      a.log_masses[a.softmax_index(top + row, head)] = log_mass(softmax.peak[r] * a.heads.scale, mass);
    return mass == 0 ? 0 : DeviceMath::reciprocal(mass);
  };
  tiles.store(out, {finish(0), finish(1)}, shared.queries, a.out, top, rows, a.query_column(head));
#endif
}

template <class T, int Head = 32>
void attend(const PackedOperands<T>& operands, const Context& context) {
  if constexpr (Head < widest_head)
    if (operands.heads.size > Head) return attend<T, Head + 32>(operands, context);
  const unsigned blocks = operands.query_tiling.count(height) * operands.heads.count;
  launch(context, attend_tiles<T, Head>, {blocks, threads, sizeof(ForwardShared<Head>)}, operands);
}

}  // namespace weft::cuda::tiled
