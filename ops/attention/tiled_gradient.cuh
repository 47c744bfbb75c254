// Attention's gradient on tensor cores. It runs twice, so that no two blocks add to one row: once with blocks that own
// a tile of queries and stream the keys, and once the other way round. Either way, a block's own rows come in two
// tiles (queries and the output's gradient, or keys and values) that meet the two streamed ones.
#pragma once

#include "weft/ops/attention/gradient.h"
#include "weft/ops/attention/tiles.cuh"
#include "weft/ops/elementwise/activation.h"

namespace weft::cuda::tiled {

template <int Head>
struct GradientShared {
  HeadTile<Head> own[2], streamed[2][2];  // The streamed ones by stage first.
  SoftmaxNote notes[2][height];           // Of the queries, wherever they are.
};

template <class T, int Head, bool OwnsKeys>
__global__ void __launch_bounds__(threads, Head <= 64 ? 3 : 2) find_tile_gradients(const GradientOperands<T> a) {
#if WEFT_HAS_TENSOR_CORES
  extern __shared__ Tile<height> shared_memory[];
  auto& shared = *reinterpret_cast<GradientShared<Head>*>(shared_memory);
  begin_kernel();
  const int heads_met = OwnsKeys ? a.heads.group : 1, own_heads = a.heads.count / heads_met;
  const int first_head = blockIdx.x % own_heads * heads_met;
  // The tiles with the most to do go first.
  const Tiling::Tile tile = OwnsKeys ? a.key_tiling.tile(blockIdx.x / own_heads, height)
                                     : a.query_tiling.tile((gridDim.x - 1 - blockIdx.x) / own_heads, height);
  const int top = tile.rows.begin, rows = tile.rows.size();
  if (rows <= 0) return;
  const Pairing pairing = a.pairing(tile.sequence);
  const int begin = OwnsKeys ? pairing.first_query(top) : pairing.keys.begin;
  const int end = OwnsKeys ? pairing.queries.end : pairing.end_key(tile.rows.end - 1);
  const int blocks = max(0, end - begin + height - 1) / height, steps = blocks * heads_met;

  const Tiles<T, Head> tiles{a.heads.size};
  const auto fetch = [&](bool keys, HeadTile<Head>(&pair)[2], int stage, int first, int count, int head) {
    const int column = keys ? a.key_column(head) : a.query_column(head);
    tiles.fetch(pair[0], keys ? a.keys : a.queries, first, count, column);
    tiles.fetch(pair[1], keys ? a.values : a.out_gradient, first, count, column);
    if (const int row = threadIdx.x; !keys && row < height)
      copy_async<sizeof(SoftmaxNote)>(&shared.notes[stage][row],
                                      &a.notes[a.softmax_index(first + min(row, count - 1), head)], row < count);
  };
  // Each step takes the next streamed rows, or goes back to the first for the next head.
  const auto advance = [&](int& first, int& head) {
    if ((first += height) >= end) first = begin, ++head;
  };
  const auto fetch_step = [&](int step, int first, int head) {
    if (step < steps) fetch(!OwnsKeys, shared.streamed[step % 2], step % 2, first, end - first, head);
    commit_copies();
  };
  if (steps > 0) fetch(OwnsKeys, shared.own, 0, top, rows, first_head);
  fetch_step(0, begin, first_head);

  typename Tiles<T, Head>::Sums of_own = {}, of_values = {};
  const bool plain = !a.biases && !a.random_key;
  const int warp_top = top + tiles.first_row;
  for (int step = 0, next = begin, next_head = first_head; step < steps; ++step) {
    const int first = next, head = next_head, count = end - first;
    auto& streamed = shared.streamed[step % 2];
    tiles.await_fetches();
    Scores weights = {}, slopes = {};
    tiles.add_dots(weights, shared.own[0], streamed[0], count);
    tiles.add_dots(slopes, shared.own[1], streamed[1], count);
    advance(next, next_head);
    fetch_step(step + 1, next, next_head);
    tiles.finish(weights, slopes);

    // `adjust(query, key, score)` returns the score with its bias, or minus infinity; `mask` is the dropout's.
    const auto differentiate = [&](int columns, auto adjust, auto mask, auto report) {
      tiles.for_each(
          columns,
          [&](int row, int column, float& weight, float& slope) {
            const SoftmaxNote note = OwnsKeys ? shared.notes[step % 2][column] : shared.notes[0][row];
            const int query = OwnsKeys ? first + column : top + row, key = OwnsKeys ? top + row : first + column;
            const float kept = mask(a.softmax_index(query, head), key);
            weight = DeviceMath::exp2(adjust(query, key, weight * (a.heads.scale * log2_e) - note.log_mass));
            slope = weight * (kept * slope - note.baseline);
            weight *= kept;
            report(query, key, slope);
          },
          weights, slopes);
    };
    const auto hide_unseen = [&](int query, int key, float score) {
      return query < pairing.queries.end && key < pairing.end_key(query) ? score : -INFINITY;
    };
    const auto keep_all = [](int, int) { return 1.f; };
    const auto ignore = [](int, int, float) {};
    const int last_key = OwnsKeys ? warp_top + fragment - 1 : first + height - 1;
    const int last_query = OwnsKeys ? first + height - 1 : warp_top + fragment - 1;
    const int columns = tiles.first_row < rows ? count : 0;
    if (plain && last_query < pairing.queries.end && last_key < pairing.end_key(OwnsKeys ? first : warp_top)) {
      differentiate(
          height, [](int, int, float score) { return score; }, keep_all, ignore);
    } else if (plain) {
      differentiate(columns, hide_unseen, keep_all, ignore);
    } else if (!a.biases) {
      differentiate(columns, hide_unseen, a.mask(), ignore);
    } else {
      differentiate(
          columns,
          [&](int query, int key, float score) {
            return hide_unseen(query, key, score + log2_e * a.bias(head, key - pairing.place(query)));
          },
          a.mask(),
          [&](int query, int key, float slope) {
            if (!OwnsKeys && a.of_biases && slope != 0) a.add_to_bias(head, key - pairing.place(query), slope);
          });
    }

    typename Tiles<T, Head>::Weights rounded[2];
    tiles.round(rounded[0], slopes);
    tiles.round(rounded[1], weights);
    tiles.add_weighted(of_own, rounded[0], streamed[0], count);
    if (OwnsKeys) tiles.add_weighted(of_values, rounded[1], streamed[1], count);
    OwnsKeys ? tiles.finish(of_own, of_values) : tiles.finish(of_own);
  }

  const int column = OwnsKeys ? a.key_column(first_head) : a.query_column(first_head);
  tiles.store(of_own, {a.heads.scale, a.heads.scale}, shared.own[0], OwnsKeys ? a.of_keys : a.of_queries, top, rows,
              column);
  if (OwnsKeys) tiles.store(of_values, {1, 1}, shared.own[1], a.of_values, top, rows, column);
#endif
}

/// False if the GPU lacks the shared memory.
template <class T, int Head = 32>
bool find_gradients(const GradientOperands<T>& a, const Context& context) {
  if constexpr (Head < widest_head)
    if (a.heads.size > Head) return find_gradients<T, 2 * Head>(a, context);
  constexpr size_t bytes = sizeof(GradientShared<Head>);
  if (bytes > context.gpu().shared_bytes) return false;
  launch(context, find_tile_gradients<T, Head, true>,
         {dim3(a.key_tiling.count(height) * a.heads.count / a.heads.group), threads, bytes}, a);
  launch(context, find_tile_gradients<T, Head, false>,
         {dim3(a.query_tiling.count(height) * a.heads.count), threads, bytes}, a);
  return true;
}

}  // namespace weft::cuda::tiled
