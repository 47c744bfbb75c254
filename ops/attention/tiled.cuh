// Attention on tensor cores, after FlashAttention-2 (arXiv 2307.08691). A block owns one head of a tile of queries.
// The next keys and values arrive while these are used. Scores, in units of log 2, and the output stay in registers.
#pragma once

#include "weft/ops/attention/operands.h"
#include "weft/ops/attention/tiles.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/elementwise/activation.h"

namespace weft::cuda::tiled {

template <class T, int Head>
struct ForwardShared {
  Tile<T, Head> queries, keys[2], values[2];
};

/// The softmaxes of a lane's two rows, over the scores seen so far. Its masses are of this lane's columns only.
struct RunningSoftmax {
  float peak[2] = {-1e30f, -1e30f}, mass[2] = {};

  /// Turns scores into weights, and rescales what earlier keys gave.
  template <class Sums>
  __device__ void weigh(Scores& scores, Sums& out) {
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
};

template <class T, int Head>
__global__ void __launch_bounds__(threads, Head <= 64 ? 4 : 2) attend_tiles(const PackedOperands<T> a) {
#if WEFT_HAS_TENSOR_CORES
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<ForwardShared<T, Head>*>(shared_memory);
  begin_kernel();
  const int head = blockIdx.x % a.heads.count;
  const Tiling::Tile tile = a.query_tiling.tile(blockIdx.x / a.heads.count, height);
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

  typename Tiles<T, Head>::Operand queries;
  typename Tiles<T, Head>::Sums out = {};
  RunningSoftmax softmax;
  for (int first = begin, stage = 0; first < end; first += height, stage ^= 1) {
    await_copies<0>();
    __syncthreads();  // This stage has arrived, and every warp is done with the other.
    fetch_keys(first + height, stage ^ 1);
    if (first == begin) tiles.load(queries, shared.queries);
    const int count = pairing.end_key(top + tiles.first_row + fragment - 1) - first;
    if (tiles.first_row >= rows || count <= 0) continue;

    Scores scores = {};
    tiles.add_dots(scores, queries, shared.keys[stage], count);
    tiles.for_each([&](int, int, float& score) { score *= a.heads.scale * log2_e; }, scores);
    if (a.biases)
      tiles.for_each([&](int row, int key,
                         float& score) { score += log2_e * a.bias(head, first + key - pairing.place(top + row)); },
                     scores);
    if (pairing.end_key(top + tiles.first_row) < first + height)
      tiles.for_each(
          [&](int row, int key, float& score) { score = first + key < pairing.end_key(top + row) ? score : -INFINITY; },
          scores);
    softmax.weigh(scores, out);
    if (const Mask mask = a.mask())
      tiles.for_each(
          [&](int row, int key, float& weight) { weight *= mask(a.softmax_index(top + row, head), first + key); },
          scores);
    tiles.add_weighted(out, scores, shared.values[stage], count);
  }

  const auto finish = [&](int r) {
    const float mass = warp_reduce(softmax.mass[r], Sum(), 4);
    if (const int row = tiles.row_of(2 * r); row < rows && tiles.lane % 4 == 0)
      a.log_masses[a.softmax_index(top + row, head)] = log_mass(softmax.peak[r] * (1 / log2_e), mass);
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
  launch(context, attend_tiles<T, Head>, {blocks, threads, sizeof(ForwardShared<T, Head>)}, operands);
}

}  // namespace weft::cuda::tiled
