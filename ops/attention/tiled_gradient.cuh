// Attention's gradient on tensor cores. It runs twice, so that no two blocks add to one row: first with blocks that own
// a tile of queries and stream the keys, and then the other way round. Either way, a block's own rows come in two
// tiles (queries and the output's gradient, or keys and values) that meet the two streamed ones. The first run also
// takes the notes on each softmax, for itself and for the second.
#pragma once

#include "weft/ops/attention/gradient_stream.cuh"
#include "weft/ops/cuda/optional_packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/reduce/slices.h"
#include "weft/ops/reduce/tile_sums.cuh"

namespace weft::cuda::tiled {

/// `Tiling::tile` for a whole warp, whose lanes each try a sequence, so that few loads wait for one another.
__device__ inline Tiling::Tile find_tile(const Tiling& tiling, int index) {
  int sequence = 0;
  for (int count = tiling.sequences() + 1; count > 1;) {
    const int step = (count + warp_size - 1) / warp_size, ahead = threadIdx.x % warp_size * step;
    const bool has_begun = ahead < count && tiling.first_tile(sequence + ahead, height) <= index;
    const int passed = (__popc(__ballot_sync(all_lanes, has_begun)) - 1) * step;
    sequence += passed, count = min(step, count - passed);
  }
  return tiling.tile_of(sequence, index, height);
}

/// The note on a query, if it is `present`. The four lanes that hold its row share the work.
template <int Head, class T>
__device__ SoftmaxNote take_note(const GradientOperands<T>& a, int query, int head, bool present) {
  using P = Pack<T, pack>;
  const int member = threadIdx.x % 4;
  const float log_mass = present ? a.log_masses[a.softmax_index(query, head)] : 0;
  float baseline = 0;
  WEFT_UNROLL
  for (int first = 0; first < Head; first += 4 * pack) {
    const int column = first + member * pack;
    const bool wanted = present && column < a.heads.size;
    const P out = load_if<P>(wanted, a.out[query] + a.query_column(head) + column),
            g = load_if<P>(wanted, a.out_gradient[query] + a.query_column(head) + column);
    WEFT_UNROLL
    for (int i = 0; i < pack; ++i) baseline += out[i] * g[i];
  }
  return {log2_e * log_mass, warp_reduce(baseline, Sum(), 4)};
}

/// One place in a tile of scores.
struct Pair {
  int query, key;
  bool meets;  ///< Whether the query sees the key.
  SoftmaxNote note;
  float &weight, &slope;  ///< They start as the dot products of the first tiles and of the second.
};

/// `Plain` attention has neither a bias nor dropout.
template <class T, int Head, bool OwnsKeys, bool Plain>
__global__ void __launch_bounds__(threads, Head > 64            ? 2
                                           : Plain && !OwnsKeys ? 4
                                                                : 3)
    find_tile_gradients(const __grid_constant__ GradientArguments<T> a) {
#if WEFT_HAS_TENSOR_CORES
  extern __shared__ Tile<height> shared_memory[];
  auto& shared = *reinterpret_cast<GradientShared<Head>*>(shared_memory);
  shared.set_up();
  begin_kernel();
  const int heads_met = OwnsKeys ? a.heads.group : 1, own_heads = a.heads.count / heads_met;
  const int first_head = blockIdx.x % own_heads * heads_met;
  // The tiles with the most to do go first.
  const Tiling::Tile tile = OwnsKeys ? find_tile(a.key_tiling, blockIdx.x / own_heads)
                                     : find_tile(a.query_tiling, (gridDim.x - 1 - blockIdx.x) / own_heads);
  const int top = tile.rows.begin, rows = tile.rows.size();
  const int own_column = OwnsKeys ? a.key_column(first_head) : a.query_column(first_head);
  const auto column_sums = [&](int result) { return a.column_sums[result] + int64_t{blockIdx.x} * a.heads.size; };
  if (rows <= 0) {
    for (int result = 0; result <= OwnsKeys && a.column_sums[0] && threadIdx.x < a.heads.size; ++result)
      column_sums(result)[threadIdx.x] = 0;
    return;
  }
  const Pairing pairing = a.pairing(tile.sequence);
  const int begin = uniform(OwnsKeys ? pairing.first_query(top) : pairing.keys.begin);
  const int end = uniform(OwnsKeys ? pairing.queries.end : pairing.end_key(tile.rows.end - 1));
  const int end_head = first_head + (begin < end ? heads_met : 0);

  const Tiles<T, Head> tiles{a.heads.size};
  Stream<T, Head, OwnsKeys> stream{
      a, shared, begin, end, end_head, first_head, OwnsKeys ? a.query_column(first_head) : a.key_column(first_head)};
  tiles.fetch(shared.own[0], OwnsKeys ? a.keys : a.queries, top, rows, own_column);
  tiles.fetch(shared.own[1], OwnsKeys ? a.values : a.out_gradient, top, rows, own_column);
  stream.fetch_next();

  // Of each of the lane's two rows.
  RowSpan met[2];
  SoftmaxNote own_notes[2];
  WEFT_UNROLL
  for (int r = 0; r < 2; ++r) {
    const int row = top + tiles.row_of(2 * r);
    met[r] = OwnsKeys ? RowSpan{pairing.first_query(row), end} : RowSpan{begin, pairing.end_key(row)};
    if (row >= tile.rows.end) met[r] = {};
    if (!OwnsKeys) own_notes[r] = take_note<Head>(a, row, first_head, row < tile.rows.end);
  }
  WEFT_UNROLL
  for (int r = 0; r < 2; ++r)
    if (const int row = tiles.row_of(2 * r); !OwnsKeys && row < rows && tiles.lane % 4 == 0)
      a.note(top + row, first_head) = own_notes[r];
  const Mask mask = a.mask();
  const float gain = a.heads.scale * log2_e;
  tiles.await_fetches();

  typename Tiles<T, Head>::Sums of_own = {}, of_values = {};
  for (int step = 0, first = begin, head = first_head; head < end_head; ++step) {
    const int stage = step & 1, count = end - first;
    auto& streamed = shared.streamed[stage];
    const int columns = Plain ? height : tiles.first_row < rows ? count : 0;
    Scores weights = {}, slopes = {};
    // Calls `body(pair)` for this lane's places in at least the first `limit` columns.
    const auto for_each = [&](int limit, auto body) {
      for_fragments(limit, [&](int k) {
        WEFT_UNROLL
        for (int i = 0; i < 8; ++i) {
          const int r = i % 4 / 2, column = k * fragment + i / 4 * 8 + tiles.lane % 4 * 2 + i % 2;
          const int own = top + tiles.row_of(i % 4), other = first + column;
          const auto& notes = shared.notes[stage];
          body(Pair{.query = OwnsKeys ? other : own,
                    .key = OwnsKeys ? own : other,
                    .meets = other < met[r].end && (!OwnsKeys || other >= met[r].begin),
                    .note = OwnsKeys ? SoftmaxNote{notes[0][column], notes[1][column]} : own_notes[r],
                    .weight = weights[2 * k + i / 4][i % 4],
                    .slope = slopes[2 * k + i / 4][i % 4]});
        }
      });
    };
    const auto distance = [&](Pair p) { return p.key - pairing.place(p.query); };

    // The dot products start from the bias, or from minus infinity where the two do not meet.
    if (const float unscale = 1 / a.heads.scale; !Plain && a.biases)
      for_each(columns, [&](Pair p) { p.weight = unscale * a.bias(head, distance(p)); });
    if (__any_sync(all_lanes, first < max(met[0].begin, met[1].begin) || first + height > min(met[0].end, met[1].end)))
      for_each(height, [](Pair p) { p.weight = p.meets ? p.weight : -INFINITY; });
    tiles.finish(weights, slopes);  // Or the start of the second would wait for the products of the first.
    stream.await(step);
    tiles.add_dots(weights, shared.own[0], streamed[0], count);
    tiles.add_dots(slopes, shared.own[1], streamed[1], count);
    stream.fetch_next();

    tiles.template finish<1>(weights);
    for_each(height, [&](Pair p) { p.weight = DeviceMath::exp2(p.weight * gain - p.note.log_mass); });
    tiles.finish(weights, slopes);
    for_each(height, [](Pair p) { p.slope *= p.weight; });
    for_each(columns, [&](Pair p) {
      const float kept = Plain ? 1 : mask(a.softmax_index(p.query, head), p.key);
      p.slope = kept * p.slope - p.weight * p.note.baseline;
      p.weight *= kept;
    });
    if (!Plain && !OwnsKeys && a.of_biases)
      for_each(columns, [&](Pair p) {
        if (p.slope != 0) a.add_to_bias(head, distance(p), p.slope);
      });

    typename Tiles<T, Head>::Weights rounded[2];
    tiles.round(rounded[0], slopes);
    tiles.round(rounded[1], weights);
    tiles.add_weighted(of_own, rounded[0], streamed[0], count);
    if (OwnsKeys) tiles.add_weighted(of_values, rounded[1], streamed[1], count);
    OwnsKeys ? tiles.finish(of_own, of_values) : tiles.finish(of_own);
    if ((first += height) >= end) first = begin, ++head;
  }

  tiles.store(of_own, a.heads.scale, shared.own[0], OwnsKeys ? a.of_keys : a.of_queries, top, rows, own_column);
  if (OwnsKeys) tiles.store(of_values, 1, shared.own[1], a.of_values, top, rows, own_column);
  if (!a.column_sums[0]) return;
  __syncthreads();
  WEFT_UNROLL
  for (int result = 0; result <= OwnsKeys; ++result)
    sum_tile_columns<T>(shared.own[result].panels, column_sums(result), a.heads.size);
#endif
}

/// The floats of scratch that the sums of the three gradients' rows take.
template <class T>
int64_t count_column_sums(const GradientOperands<T>& a) {
  return (a.query_tiling.count(height) * a.heads.group + 2 * a.key_tiling.count(height)) *
         int64_t{a.heads.count / a.heads.group} * a.heads.size;
}

template <class T, int Head, bool OwnsKeys>
void launch_tiles(const Operands& operands, const GradientOperands<T>& a, float* own_sums, float* value_sums) {
  GradientArguments<T> arguments{a, {}, {own_sums, value_sums}};
  const auto& in = operands.inputs;
  if (capability(operands.context) == 90) {
    arguments.streamed[0] = tile_map(in[OwnsKeys ? AttentionInput::queries : AttentionInput::keys], height);
    arguments.streamed[1] =
        tile_map(OwnsKeys ? in[AttentionGradient::out_gradient] : in[AttentionInput::values], height);
  }
  const int64_t tiles = (OwnsKeys ? a.key_tiling : a.query_tiling).count(height);
  const int64_t blocks = tiles * (OwnsKeys ? a.heads.count / a.heads.group : a.heads.count);
  launch(operands.context,
         a.biases || a.random_key ? find_tile_gradients<T, Head, OwnsKeys, false>
                                  : find_tile_gradients<T, Head, OwnsKeys, true>,
         {blocks, threads, sizeof(GradientShared<Head>)}, arguments);
}

inline bool has_kernels(const Context& context, int head_size) {
  const size_t bytes = head_size <= 64 ? sizeof(GradientShared<64>) : sizeof(GradientShared<widest_head>);
  return capability(context) >= 80 && head_size <= widest_head && bytes <= context.gpu().shared_bytes;
}

/// With `scratch` for `count_column_sums`, the last three outputs get the sums of the rows of the first three.
template <class T, int Head = 32>
void find_gradients(const Operands& operands, const GradientOperands<T>& a, float* scratch) {
  if constexpr (Head < widest_head)
    if (a.heads.size > Head) return find_gradients<T, 2 * Head>(operands, a, scratch);
  float* sums[3] = {};
  Slices slices[3];
  for (int i = 0; scratch && i < 3; ++i) {
    slices[i] = {sums[i] = scratch, (i == 0 ? a.query_tiling : a.key_tiling).count(height),
                 operands.outputs.end()[i - 3]};
    scratch += int64_t{slices[i].count} * slices[i].width;
  }
  launch_tiles<T, Head, false>(operands, a, sums[0], nullptr);
  launch_tiles<T, Head, true>(operands, a, sums[1], sums[2]);
  if (scratch) add_slices(operands.context, operands.outputs[0].dtype, slices);
}

}  // namespace weft::cuda::tiled
