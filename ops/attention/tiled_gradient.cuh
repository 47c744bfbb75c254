// Attention's gradient on tensor cores. It runs twice, so that no two blocks add to one row: once with blocks that own
// a tile of queries and stream the keys, and once the other way round. Either way, a block's own rows come in two
// tiles (queries and the output's gradient, or keys and values) that meet the two streamed ones.
#pragma once

#include "weft/ops/attention/gradient.h"
#include "weft/ops/attention/tiles.cuh"
#include "weft/ops/elementwise/activation.h"

namespace weft::cuda::tiled {

template <class T, int Head>
struct GradientShared {
  Tile<T, Head> own[2], streamed[2][2];  // The streamed ones by stage first.
  SoftmaxNote notes[2][height];          // Of the queries, wherever they are.
};

template <class T, int Head, bool OwnsKeys>
__global__ void __launch_bounds__(threads, Head <= 64 ? 3 : 2) find_tile_gradients(const GradientOperands<T> a) {
#if WEFT_HAS_TENSOR_CORES
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<GradientShared<T, Head>*>(shared_memory);
  begin_kernel();
  const int heads_met = OwnsKeys ? a.heads.group : 1, own_heads = a.heads.count / heads_met;
  const int first_head = blockIdx.x % own_heads * heads_met;
  const Tiling::Tile tile = (OwnsKeys ? a.key_tiling : a.query_tiling).tile(blockIdx.x / own_heads, height);
  const int top = tile.rows.begin, rows = tile.rows.size();
  if (rows <= 0) return;
  const Pairing pairing = a.pairing(tile.sequence);
  const int begin = OwnsKeys ? pairing.first_query(top) : pairing.keys.begin;
  const int end = OwnsKeys ? pairing.queries.end : pairing.end_key(tile.rows.end - 1);
  const int blocks = max(0, end - begin + height - 1) / height, steps = blocks * heads_met;

  const Tiles<T, Head> tiles{a.heads.size};
  const auto fetch = [&](bool keys, Tile<T, Head>(&pair)[2], int stage, int first, int count, int head) {
    const int column = keys ? a.key_column(head) : a.query_column(head);
    tiles.fetch(pair[0], keys ? a.keys : a.queries, first, count, column);
    tiles.fetch(pair[1], keys ? a.values : a.out_gradient, first, count, column);
    if (const int row = threadIdx.x; !keys && row < height)
      copy_async<sizeof(SoftmaxNote)>(&shared.notes[stage][row],
                                      &a.notes[a.softmax_index(first + min(row, count - 1), head)], row < count);
  };
  const auto fetch_step = [&](int step) {
    if (step < steps) {
      const int first = begin + step % blocks * height;
      fetch(!OwnsKeys, shared.streamed[step % 2], step % 2, first, end - first, first_head + step / blocks);
    }
    commit_copies();
  };
  if (steps > 0) fetch(OwnsKeys, shared.own, 0, top, rows, first_head);
  fetch_step(0);

  typename Tiles<T, Head>::Sums of_own = {}, of_values = {};
  for (int step = 0; step < steps; ++step) {
    await_copies<0>();
    __syncthreads();  // This stage has arrived, and every warp is done with the other.
    fetch_step(step + 1);
    const int head = first_head + step / blocks, first = begin + step % blocks * height,
              warp_top = top + tiles.first_row;
    const int count = (OwnsKeys ? end : pairing.end_key(warp_top + fragment - 1)) - first;
    if (tiles.first_row >= rows || count <= 0) continue;

    const auto& streamed = shared.streamed[step % 2];
    Scores weights = {}, slopes = {};
    typename Tiles<T, Head>::Operand own;
    tiles.load(own, shared.own[0]);
    tiles.add_dots(weights, own, streamed[0], count);
    tiles.load(own, shared.own[1]);
    tiles.add_dots(slopes, own, streamed[1], count);

    const auto for_each = [&](auto body) {
      tiles.for_each(
          [&](int row, int column, float& weight, float& slope) {
            const SoftmaxNote& note = OwnsKeys ? shared.notes[step % 2][column] : shared.notes[0][row];
            body(OwnsKeys ? first + column : top + row, OwnsKeys ? top + row : first + column, note, weight, slope);
          },
          weights, slopes);
    };
    using Note = const SoftmaxNote&;
    for_each(
        [&](int, int, Note note, float& score, float&) { score = log2_e * (score * a.heads.scale - note.log_mass); });
    if (a.biases)
      for_each([&](int query, int key, Note, float& score, float&) {
        score += log2_e * a.bias(head, key - pairing.place(query));
      });
    const int last_key = OwnsKeys ? warp_top + fragment - 1 : first + height - 1;
    const int last_query = OwnsKeys ? first + height - 1 : warp_top + fragment - 1;
    if (last_query >= pairing.queries.end || last_key >= pairing.end_key(OwnsKeys ? first : warp_top))
      for_each([&](int query, int key, Note, float& score, float&) {
        if (query >= pairing.queries.end || key >= pairing.end_key(query)) score = -INFINITY;
      });
    const auto differentiate = [&](auto mask) {
      for_each([&](int query, int key, Note note, float& weight, float& slope) {
        const float kept = mask(a.softmax_index(query, head), key);
        weight = DeviceMath::exp2(weight);
        slope = weight * (kept * slope - note.baseline);
        weight *= kept;
      });
    };
    a.random_key ? differentiate(a.mask()) : differentiate([](int, int) { return 1.f; });
    if (!OwnsKeys && a.of_biases)
      for_each([&](int query, int key, Note, float&, float& slope) {
        if (slope != 0) a.add_to_bias(head, key - pairing.place(query), slope);
      });

    tiles.add_weighted(of_own, slopes, streamed[0], count);
    if (OwnsKeys) tiles.add_weighted(of_values, weights, streamed[1], count);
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
  constexpr size_t bytes = sizeof(GradientShared<T, Head>);
  if (bytes > context.gpu().shared_bytes) return false;
  launch(context, find_tile_gradients<T, Head, true>,
         {dim3(a.key_tiling.count(height) * a.heads.count / a.heads.group), threads, bytes}, a);
  launch(context, find_tile_gradients<T, Head, false>,
         {dim3(a.query_tiling.count(height) * a.heads.count), threads, bytes}, a);
  return true;
}

}  // namespace weft::cuda::tiled
