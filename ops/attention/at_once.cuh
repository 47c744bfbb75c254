// Attention on Hopper for tasks that are few or long. `tiled` hides the start of each of many short ones better.
//
// A block is one warpgroup with one task. It takes `span` tiles of keys at once, and holds all their scores in
// registers. So they share one search for the peak, and the values of each are added while the next is weighed.
// A tile has one warp that loads it, and one place in shared memory, which is filled again once it has been read.
#pragma once

#include "weft/ops/attention/tiled.cuh"

namespace weft::cuda::tiled::at_once {

constexpr int span = 2;  // More take so many registers that fewer blocks share a processor, which costs more.

template <int Head>
struct Shared {
  HeadTile<Head> queries, keys[span], values[span];
  Barrier has_queries, has_keys[span], has_values[span];
};

template <class T, int Head>
class Block {
 public:
  __device__ Block(const ForwardOperands<T>& a, Shared<Head>& shared, const Task& task)
      : a_(a), shared_(shared), task_(task) {
    if (threadIdx.x < span) shared.has_keys[threadIdx.x].set_up(1), shared.has_values[threadIdx.x].set_up(1);
    if (threadIdx.x == 0) shared.has_queries.set_up(1);
    if (threadIdx.x == warp_size) a.prefetch_maps();
    __syncthreads();
  }

  __device__ void run() {
    RowSpan keys = task_.keys;
    if (keys.size() > 0) {
      if (warp_ == warps - 1) load(shared_.queries, a_.query_map, task_.queries, task_.head, shared_.has_queries);
      load_keys(keys), load_values(keys);
      shared_.has_queries.wait(0);
    }
#pragma unroll 1
    for (int round = 0; keys.size() > 0; ++round, keys = after(keys, span)) attend_to<span>(keys, round);
    write_head(a_, tiles_, softmax_, out_, task_.head, task_.queries.begin, task_.queries.size());
  }

 private:
  static constexpr int warps = threads / warp_size;

  __device__ static RowSpan after(RowSpan keys, int tiles) { return {keys.begin + tiles * height, keys.end}; }

  __device__ static void load(HeadTile<Head>& tile, const CUtensorMap& map, RowSpan rows, int head, Barrier& barrier) {
    if (rows.size() > 0 && is_elected_lane()) {
      load_window(tile, map, rows, head, barrier);
      barrier.arrive_expecting(sizeof tile);
    }
    __syncwarp();
  }
  __device__ void load_keys(RowSpan keys) const {
    if (warp_ < span)
      load(shared_.keys[warp_], a_.key_map, after(keys, warp_), task_.key_head, shared_.has_keys[warp_]);
  }
  __device__ void load_values(RowSpan keys) const {
    if (warp_ < span)
      load(shared_.values[warp_], a_.value_map, after(keys, warp_), task_.key_head, shared_.has_values[warp_]);
  }

  /// The first `Count` tiles of `keys`, or as many as there are.
  template <int Count>
  __device__ void attend_to(RowSpan keys, int round) {
    if constexpr (Count > 1)
      if (after(keys, Count - 1).size() <= 0) return attend_to<Count - 1>(keys, round);
    const bool goes_on = Count == span && after(keys, span).size() > 0;
    const auto count_of = [&](int tile) { return tile < Count - 1 ? height : after(keys, tile).size(); };

    Scores scores[Count];
    WEFT_UNROLL
    for (int tile = 0; tile < Count; ++tile) {
      shared_.has_keys[tile].wait(round);
      tiles_.set_dots(scores[tile], shared_.queries, shared_.keys[tile], height);
    }
    float highest[2] = {softmax_.peak[0], softmax_.peak[1]};
    WEFT_UNROLL
    for (int tile = 0; tile < Count; ++tile) {
      if (tile < Count - 1) tiles_.template finish<1>(scores[tile]);
      if (tile == Count - 1) tiles_.finish(scores[tile]);
      hide_unseen(a_, tiles_, task_.place - after(keys, tile).begin, count_of(tile), scores[tile]);
      softmax_.raise(highest, scores[tile], count_of(tile));
    }
    if (goes_on) {
      __syncthreads();
      load_keys(after(keys, span));
    }
    softmax_.follow(highest);
    if (round > 0) softmax_.rescale(out_);

    WEFT_UNROLL
    for (int tile = 0; tile < Count; ++tile) {
      softmax_.exponentiate(scores[tile], count_of(tile));
      typename Tiles<T, Head>::Weights weights;
      tiles_.round(weights, scores[tile]);
      shared_.has_values[tile].wait(round);
      tiles_.add_weighted(out_, weights, shared_.values[tile], height);
    }
    tiles_.finish(out_);
    if (goes_on) {
      __syncthreads();
      load_values(after(keys, span));
    }
  }

  const ForwardOperands<T>& a_;
  Shared<Head>& shared_;
  const Task task_;
  const Tiles<T, Head> tiles_{a_.heads.size};
  const int warp_ = uniform(threadIdx.x / warp_size);
  RunningSoftmax softmax_{a_.heads.scale * log2_e};
  typename Tiles<T, Head>::Sums out_ = {};
};

template <class T, int Head>
__global__ void __launch_bounds__(threads, Head <= tile_columns ? 4 : 2)
    attend_once(const __grid_constant__ ForwardOperands<T> a) {
#if WEFT_IS_HOPPER
  extern __shared__ Tile<height> shared_memory[];
  release_next_kernel();
  if (!a.spans_settled) await_inputs();
  const unsigned index = gridDim.x - 1 - blockIdx.x;  // As in a TaskList.
  const auto [sequence, rows] = a.query_tiling.tile(index / a.heads.count, height);
  if (rows.size() <= 0) return await_inputs();
  const Task task = Task::of(a, a.pairing(sequence), rows, index % a.heads.count);
  Block<T, Head> block(a, *reinterpret_cast<Shared<Head>*>(shared_memory), task);
  await_inputs();
  block.run();
#else
  __trap();
#endif
}

inline int64_t count_blocks(const Tiling& queries, const Heads& heads) {
  return int64_t{queries.count(height)} * heads.count;
}

/// The limits come from timing whole steps on an H100.
template <class T>
bool suits(const PackedOperands<T>& a, const Context& context) {
  constexpr int few_tasks_each = 4, long_keys = 288;
  return capability(context) == 90 && !a.biases && !a.random_key &&
         (count_blocks(a.query_tiling, a.heads) <= few_tasks_each * context.gpu().processors ||
          a.key_tiling.rows() / a.key_tiling.sequences() >= long_keys);
}

template <class T, int Head = 32>
void attend(const PackedOperands<T>& packed, const Operands& operands) {
  if constexpr (Head < widest_head)
    if (packed.heads.size > Head) return attend<T, Head + 32>(packed, operands);
  const int64_t blocks = count_blocks(packed.query_tiling, packed.heads);
  launch(operands.context, attend_once<T, Head>, {blocks, threads, sizeof(Shared<Head>)},
         forward_operands(packed, operands));
}

}  // namespace weft::cuda::tiled::at_once
