// Shares attention's work out among blocks, although only the device knows the lengths.
#pragma once

#include "weft/ops/attention/operands.h"
#include "weft/ops/attention/tiles.cuh"

namespace weft::cuda::tiled {

/// One head of a tile of queries.
struct alignas(16) Task {
  RowSpan keys;  ///< Those that any of its queries sees.
  RowSpan queries;
  int head, key_head;
  int place;  ///< The key at which its first query stands.

  template <class T>
  __device__ static Task of(const PackedOperands<T>& a, const Pairing& pairing, RowSpan queries, int head) {
    return {{pairing.keys.begin, pairing.end_key(queries.end - 1)},
            queries,
            head,
            head / a.heads.group,
            pairing.place(queries.begin)};
  }
};

/// Blocks take the tasks in turn, from the last: those see the most keys, and their rows are the likeliest to be in L2.
struct TaskList {
  static constexpr int capacity = 48;

  Task tasks[capacity + 1];  ///< The one behind the last may be read, but means nothing.
  int count;

  /// The whole block calls it, and must meet before it reads the list. Each thread lists the tasks of one sequence.
  template <int Height, class T>
  __device__ void fill(const PackedOperands<T>& a) {
    int total = 0;
    for (int last = a.query_tiling.sequences(); last >= 0; last -= blockDim.x) {
      const int sequence = last - threadIdx.x;
      const RowSpan rows = sequence >= 0 ? a.query_tiling.span(sequence) : RowSpan{};
      const Pairing pairing = sequence >= 0 ? a.pairing(sequence) : Pairing{};
      const int tiles = (rows.size() + Height - 1) / Height, own = tiles * a.heads.count;
      const int first = add_up(own, total);
      for (int round = rounds_before(first), end_round = rounds_before(first + own); round < end_round; ++round) {
        const unsigned index = round * gridDim.x + blockIdx.x - first;
        const int top = rows.begin + (tiles - 1 - index / a.heads.count) * Height;
        tasks[round] = Task::of(a, pairing, {top, min(top + Height, rows.end)}, index % a.heads.count);
      }
    }
    if (threadIdx.x == 0) count = rounds_before(total);
  }

 private:
  /// How many of the first `tasks` are this block's.
  __device__ static int rounds_before(unsigned tasks) {
    return min((tasks + gridDim.x - 1 - blockIdx.x) / gridDim.x, capacity);
  }

  /// Returns `total` plus the terms of earlier threads, and adds those of all to it.
  __device__ static int add_up(int term, int& total) {
    __shared__ int of_warps[warp_size];
    const int warp = threadIdx.x / warp_size, lane = threadIdx.x % warp_size;
    int sum = term;
    WEFT_UNROLL
    for (int distance = 1; distance < warp_size; distance *= 2)
      if (const int earlier = __shfl_up_sync(all_lanes, sum, distance); lane >= distance) sum += earlier;
    __syncthreads();
    if (lane == warp_size - 1) of_warps[warp] = sum;
    __syncthreads();
    int before = total + sum - term;
    for (int other = 0; other < blockDim.x / warp_size; ++other)
      before += other < warp ? of_warps[other] : 0, total += of_warps[other];
    return before;
  }
};

/// A place in a list: a tile of keys of one task. A task without keys has one such step too.
struct Step {
  int task;
  RowSpan keys;  ///< From this tile to the task's last.
  bool starts_task;

  __device__ static Step start(const TaskList& list, int task) {
    return {task, list.tasks[min(task, list.count)].keys, true};
  }

  __device__ void advance(const TaskList& list) {
    keys.begin += height, starts_task = false;
    if (keys.size() <= 0 || task >= list.count) *this = start(list, task + 1);
  }
};

}  // namespace weft::cuda::tiled
