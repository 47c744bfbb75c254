// Brings the queries, keys and values of a block's tasks into shared memory, some steps ahead of their use.
//
// A step has one tile of keys, the values of the step before, and at the start of a task its queries. On Hopper the
// copy engine fills the ring, and warps may be a step apart. Elsewhere the block copies for itself, one step ahead.
#pragma once

#include "weft/ops/attention/task_list.cuh"

namespace weft::cuda::tiled {

constexpr int most_stages = 5;

/// Describes rows as (column, place in a window, head, the window's end). A copy that starts late in its window runs
/// out of it, and so gets zeros in place of the next sequence's rows, which need not even be finite. It must have
/// at least one row: for a box that lies wholly outside, the engine touches the address at which the map starts.
inline CUtensorMap window_map(const TensorView& rows, int head_size) {
  const cuuint64_t row_bytes = rows.row_stride().value() * size_of(rows.dtype);
  return tensor_map<4>(
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(rows.data) - height * row_bytes),
      {cuuint64_t(head_size), height, cuuint64_t(rows.width() / head_size), cuuint64_t(rows.rows() + 1)},
      {row_bytes, head_size * size_of(rows.dtype), row_bytes}, {tile_columns, height, 1, 1});
}

/// Starts to copy one head of the first tile of `rows`.
template <int Head>
__device__ void load_window(HeadTile<Head>& tile, const CUtensorMap& map, RowSpan rows, int head, Barrier& barrier) {
  const int count = min(rows.size(), height);
  WEFT_UNROLL
  for (int panel = 0; panel * tile_columns < Head; ++panel)
    load_tile(&tile.panels[panel], map, {panel * tile_columns, height - count, head, rows.begin + count}, barrier);
}

template <class T>
struct ForwardOperands : PackedOperands<T> {
  CUtensorMap query_map, key_map, value_map;
  int stages;
  int query_stages;  ///< As many, unless a block has fewer tasks.
  bool spans_settled;

  __device__ void prefetch_maps() const { prefetch_map(query_map), prefetch_map(key_map), prefetch_map(value_map); }
};

template <class T>
ForwardOperands<T> forward_operands(const PackedOperands<T>& packed, const Operands& operands) {
  ForwardOperands<T> a{packed};
  a.spans_settled = operands.settled[PackedAttention::query_spans] && operands.settled[PackedAttention::key_spans];
  if (capability(operands.context) != 90) return a;
  a.query_map = window_map(operands.inputs[AttentionInput::queries], a.heads.size);
  a.key_map = window_map(operands.inputs[AttentionInput::keys], a.heads.size);
  a.value_map = window_map(operands.inputs[AttentionInput::values], a.heads.size);
  return a;
}

/// For a block of `Groups` warpgroups.
template <class T, int Head, int Groups>
class KeyRing {
 public:
  struct Stage {
    HeadTile<Head> keys, values;
  };
  using Queries = HeadTile<Head>[Groups];

  /// The whole block makes it, and may do so before its inputs exist.
  __device__ KeyRing(const ForwardOperands<T>& a, const TaskList& list) : a_(a), list_(list) {
#if WEFT_IS_HOPPER
    if (threadIdx.x < a.stages) barriers().full[threadIdx.x].set_up(1), barriers().empty[threadIdx.x].set_up(warps);
    if (threadIdx.x == warp_size) a.prefetch_maps();
#endif
    __syncthreads();
    next_ = Step::start(list, 0);
  }

  __device__ Queries& queries(int task) const {
    return reinterpret_cast<Queries*>(&stage(a_.stages))[unsigned(task) % a_.query_stages];
  }

  __device__ void start() {
#pragma unroll 1
    for (int i = 0; i < a_.stages - 1; ++i) fetch_next(i, -1);
  }

  __device__ Stage& await_step() {
#if WEFT_IS_HOPPER
    barriers().full[stage_].wait(lap_);
#else
    await_copies<0>();
    __syncthreads();
    fetch_next(1 - stage_, -1);
#endif
    return stage(stage_);
  }

  /// Fills the stage of the step before. The time for that is while this step's products run.
  __device__ void refill() {
    if (WEFT_IS_HOPPER) fetch_next((stage_ == 0 ? a_.stages : stage_) - 1, lap_ - (stage_ == 0));
  }

  __device__ void end_step() {
#if WEFT_IS_HOPPER
    if (is_elected_lane()) barriers().empty[stage_].arrive();
#endif
    if (++stage_ == a_.stages) stage_ = 0, ++lap_;
  }

 private:
  static constexpr int warps = Groups * threads / warp_size;

  struct Barriers {
    Barrier full[most_stages], empty[most_stages];
  };

  __device__ static Barriers& barriers() {
    __shared__ Barriers barriers;
    return barriers;
  }

  __device__ static Stage& stage(int index) {
    extern __shared__ Tile<height> shared_memory[];
    return reinterpret_cast<Stage*>(shared_memory)[index];
  }

  /// On Hopper the warps take turns at this, each once all have left the stage in `lap`.
  __device__ void fetch_next(int into, int lap) {
    if ((!WEFT_IS_HOPPER || turn_++ % warps == 0) && latest_.task < list_.count) fetch(into, lap);
    __syncwarp();
    latest_ = next_;
    next_.advance(list_);
  }

  __device__ void fetch(int into, int lap) {
#if WEFT_IS_HOPPER
    Barrier& full = barriers().full[into];
    barriers().empty[into].wait(lap);
    if (!is_elected_lane()) return;
#endif
    int bytes = 0;
    const auto copy = [&](HeadTile<Head>& tile, const Rows<T>& rows, const CUtensorMap& map, RowSpan span, int head) {
      const int count = min(span.size(), height);
      if (count <= 0) return;
      bytes += sizeof tile;
#if WEFT_IS_HOPPER
      load_window(tile, map, span, head, full);
#else
      Tiles<T, Head>{a_.heads.size}.fetch(tile, rows, span.begin, count, head * a_.heads.size);
#endif
    };
    if (next_.task < list_.count) {
      const Task& task = list_.tasks[next_.task];
      copy(stage(into).keys, a_.keys, a_.key_map, next_.keys, task.key_head);
      for (int group = 0; next_.starts_task && group < Groups; ++group)
        copy(queries(next_.task)[group], a_.queries, a_.query_map,
             {task.queries.begin + group * height, task.queries.end}, task.head);
    }
    copy(stage(into).values, a_.values, a_.value_map, latest_.keys, list_.tasks[latest_.task].key_head);
#if WEFT_IS_HOPPER
    full.arrive_expecting(bytes);
#else
    commit_copies();
#endif
  }

  const ForwardOperands<T>& a_;
  const TaskList& list_;
  int stage_ = 0, lap_ = 0;
  unsigned turn_ = uniform(threadIdx.x / warp_size);
  Step next_, latest_{};
};

}  // namespace weft::cuda::tiled
