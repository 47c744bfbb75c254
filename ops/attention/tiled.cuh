// Attention on tensor cores, after FlashAttention-3 (arXiv 2407.08608). A block goes through a list of tasks in one
// pipeline, and a warpgroup owns 64 queries of each. Scores and the output stay in registers, and the softmax of one
// tile of keys runs while the values of the last are added.
#pragma once

#include "weft/ops/attention/key_ring.cuh"
#include "weft/ops/attention/running_softmax.cuh"

namespace weft::cuda::tiled {

/// Writes a warp's rows of one head, of which the tile has `rows` from `top` on.
template <class T, int Head>
__device__ void write_head(const PackedOperands<T>& a, const Tiles<T, Head>& tiles, const RunningSoftmax& softmax,
                           const typename Tiles<T, Head>::Sums& out, int head, int top, int rows) {
  // Neighbouring lanes trade pairs, so that four of them write 32 adjacent bytes.
  const bool is_odd = tiles.lane % 2;
  const int column = is_odd * pack + tiles.lane % 4 / 2 * 4;
  WEFT_UNROLL
  for (int r = 0; r < 2; ++r) {
    const int row = tiles.row_of(2 * r), columns = row < rows ? a.heads.size - column : 0;
    const float mass = warp_reduce(softmax.mass[r], Sum(), 4), factor = mass == 0 ? 0 : DeviceMath::reciprocal(mass);
    if (row < rows && tiles.lane % 4 == 0)
      a.log_masses[a.softmax_index(top + row, head)] = log_mass(softmax.peak[r] * softmax.gain * (1 / log2_e), mass);
    T* to = a.out[top + row] + a.query_column(head) + column;
    WEFT_UNROLL
    for (int d = 0; d < Head / pack; d += 2) {
      const auto pair = [&](int at) { return round_pair<T>(out[at][2 * r] * factor, out[at][2 * r + 1] * factor); };
      const uint32_t left = pair(d), right = pair(d + 1), other = __shfl_xor_sync(all_lanes, is_odd ? left : right, 1);
      if (d * pack < columns)
        *reinterpret_cast<uint2*>(to + d * pack) = is_odd ? uint2{other, right} : uint2{left, other};
    }
  }
}

/// Whether each of a warp's queries sees a whole tile of keys. There are `count` from that tile on, and the first query
/// of the warpgroup stands at the one `place` into it.
template <class T, int Head>
__device__ bool sees_all(const PackedOperands<T>& a, const Tiles<T, Head>& tiles, int place, int count) {
  return count >= height && (!a.causal || place + tiles.first_row >= height - 1);
}

template <class T, int Head>
__device__ void hide_unseen(const PackedOperands<T>& a, const Tiles<T, Head>& tiles, int place, int count,
                            Scores& scores) {
  if (sees_all(a, tiles, place, count)) return;
  tiles.for_each(
      count,
      [&](int row, int key, float& score) {
        score = key < (a.causal ? min(place + row + 1, count) : count) ? score : -INFINITY;
      },
      scores);
}

/// Turns a warp's scores against the first tile of `keys` into weights. Its tile of queries is `down` rows into the
/// task.
template <bool Plain, class T, int Head>
__device__ void weigh(const PackedOperands<T>& a, const Tiles<T, Head>& tiles, const Task& task, int down, RowSpan keys,
                      RunningSoftmax& softmax, Scores& scores) {
  const int count = keys.size(), place = task.place + down - keys.begin;
  if (Plain && sees_all(a, tiles, place, count)) return softmax.weigh(scores, height);
  if (!Plain && a.biases)
    tiles.for_each(
        count,
        [&, head = task.head, scale = a.heads.scale](int row, int key, float& score) {
          score = log2_e * (scale * score + a.bias(head, key - place - row));
        },
        scores);
  hide_unseen(a, tiles, place, count, scores);
  softmax.weigh(scores, count);
  if (const Mask mask = Plain ? Mask() : a.mask())
    tiles.for_each(
        count,
        [&, top = task.queries.begin + down, head = task.head](int row, int key, float& weight) {
          weight *= mask(a.softmax_index(top + row, head), keys.begin + key);
        },
        scores);
}

/// A `Plain` one has neither biases nor dropout.
template <class T, int Head, int Groups, bool Plain>
__global__ void __launch_bounds__(Groups* threads, (Head <= tile_columns ? 4 : 2) / Groups)
    attend_tiles(const __grid_constant__ ForwardOperands<T> a) {
#if WEFT_HAS_TENSOR_CORES
  if constexpr (Groups > 1 && !WEFT_IS_HOPPER) return __trap();
  __shared__ TaskList list;
  release_next_kernel();
  if (!a.spans_settled) await_inputs();
  list.fill<Groups * height>(a);
  KeyRing<T, Head, Groups> ring(a, list);

  const Tiles<T, Head> tiles{a.heads.size};
  const int group = Groups > 1 ? uniform(threadIdx.x / threads) : 0, down = group * height;
  const auto has_rows = [&](const Task& task) { return down + tiles.first_row < task.queries.size(); };
  // Scores are scaled as their bias is added. With a peak near -1e9, rounding `peak * gain` would make weights
  // overflow.
  const RunningSoftmax fresh{!Plain && a.biases ? 1 : a.heads.scale * log2_e};
  RunningSoftmax softmax = fresh;
  Scores scores = {};
  typename Tiles<T, Head>::Sums out = {};
  const auto clear_out = [&] {
    WEFT_UNROLL
    for (int i = 0; i < Head / 2; ++i) out[i / 4][i % 4] = 0;
  };
  Step step = Step::start(list, 0);
  const int tasks = list.count;
  await_inputs();
  if (tasks == 0) return;
  ring.start();

  // The first step has no values and the last no keys. Their products are dropped, which keeps the loop in one piece.
#pragma unroll 1
  for (HeadTile<Head>* queries = &ring.queries(0)[group];; step.advance(list)) {
    const Task& task = list.tasks[step.task];
    if (step.starts_task) queries = &ring.queries(step.task)[group];
    typename Tiles<T, Head>::Weights weights;
    tiles.round(weights, scores);
    auto& stage = ring.await_step();
    tiles.set_dots(scores, *queries, stage.keys, step.keys.size());
    tiles.add_weighted(out, weights, stage.values, height);
    ring.refill();
    tiles.template finish<1>(scores);

    const RunningSoftmax before = softmax;
    if (step.starts_task) softmax = fresh;
    if (step.task < tasks && has_rows(task)) weigh<Plain>(a, tiles, task, down, step.keys, softmax, scores);
    tiles.finish(out);
    ring.end_step();
    if (!step.starts_task) {
      softmax.rescale(out);
      continue;
    }
    if (const Task& ended = list.tasks[max(step.task - 1, 0)]; step.task > 0 && has_rows(ended)) {
      if (ended.keys.size() <= 0) clear_out();
      write_head(a, tiles, before, out, ended.head, ended.queries.begin + down, ended.queries.size() - down);
    }
    if (step.task == tasks) return;
    clear_out();
  }
#endif
}

template <class T, int Head = 32>
void attend(const PackedOperands<T>& packed, const Operands& operands) {
  if constexpr (Head < widest_head)
    if (packed.heads.size > Head) return attend<T, Head + 32>(packed, operands);
  const bool is_hopper = capability(operands.context) == 90, is_plain = !packed.biases && !packed.random_key;
  const int processors = operands.context.gpu().processors;
  const auto most_tasks = [&](int groups) {
    return int64_t{packed.query_tiling.count(groups * height)} * packed.heads.count;
  };
  // The lengths are not known here, but their means are.
  const int64_t length = packed.rows / packed.query_tiling.sequences();
  const int64_t steps = packed.key_tiling.rows() / packed.key_tiling.sequences() / height + 1;

  // Two warpgroups halve the keys that are loaded, if there are rows for both and tasks for all processors.
  const int groups = is_hopper && is_plain && length > 3 * height / 2 && most_tasks(2) > 4 * processors ? 2 : 1;
  const int64_t at_once = processors * (Head <= tile_columns ? 4 : 2) / groups;
  // A block takes enough tasks to make up for its start. Beyond that, the GPU evens the load out better than turns do.
  const int64_t tasks_each = std::clamp<int64_t>(48 * groups * groups / steps, 1, TaskList::capacity);
  const int64_t blocks = std::min(most_tasks(groups), ceil_div(most_tasks(groups), at_once * tasks_each) * at_once);

  ForwardOperands<T> a = forward_operands(packed, operands);
  a.stages = is_hopper && Head <= tile_columns && blocks <= 2 * processors && groups == 1 ? most_stages : groups + 1;
  a.query_stages = std::min<int64_t>(a.stages, ceil_div(most_tasks(groups), blocks));
  const auto kernel = groups > 1 ? attend_tiles<T, Head, 2, true>
                      : is_plain ? attend_tiles<T, Head, 1, true>
                                 : attend_tiles<T, Head, 1, false>;
  const size_t shared_bytes = (2 * a.stages + groups * a.query_stages) * sizeof(HeadTile<Head>);
  launch(operands.context, kernel, {blocks, groups * threads, shared_bytes}, a);
}

}  // namespace weft::cuda::tiled
