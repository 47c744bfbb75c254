// Products of many rows on Hopper, where the time goes to the tensor cores and the epilogue must hide behind them.
//
// Each processor keeps one block, which works through tiles of the result. One warpgroup only loads, into a ring of
// stages. The other two take the tiles in turn, so that one multiplies while the other finishes its tile. The two
// blocks of a cluster have neighbouring tiles along the features, and each loads half of their rows for both.
#pragma once

#include "weft/ops/cuda/warpgroups.cuh"
#include "weft/ops/matmul/epilogue.cuh"
#include "weft/ops/quantize/codes.h"

namespace weft::cuda::many_rows {

constexpr int cluster = 2, workers = 2, threads = (workers + 1) * warpgroup_size;

/// What only a product in fp8 has. See ops/quantize/many_rows.cu.
struct Scales {
  const float *x = nullptr, *weight = nullptr;
  const fp8::Reach* reach = nullptr;
  float* out = nullptr;
  int rows = 0;
};

/// What only the endings in other files read.
struct Extras {
  Scales scales;
  float* column_sums = nullptr;  ///< Those of each row of tiles. See activation_matmul.cu.
  Activation gate = Activation::none;
};

template <class T>
struct Arguments {
  CUtensorMap x, weight, residual, out;
  const T* bias;
  int width, depth_tiles;
  int across;  ///< Tiles along the features, in whole clusters.
  int band;    ///< So many of those go through all the rows before the next do, so that their weights stay in L2.
  int band_tiles, tiles;
  bool settled;
  Extras extras;
};

enum class Ending { plain, residual, gelu };

/// A `ColumnMajor` weight lies in its stage as one square after another.
/// With a result for each worker, an ending may take twice as long as a tile's products.
template <int Height, int Width, bool ColumnMajor = false, int Results = 1>
struct Shared {
  static constexpr int height = Height, width = Width, panels = Width / tile_columns, results = Results;
  static constexpr bool column_major = ColumnMajor, is_fp8 = false;
  static constexpr int features = Width;  ///< Of the result. With a gate, each has two rows of the weights.
  static constexpr int stage_bytes = sizeof(Tile<Height>) + sizeof(Tile<Width>);
  static constexpr int stages = ((226 << 10) - Results * panels * sizeof(Tile<Height>)) / stage_bytes;

  Tile<Height> x[stages];
  Tile<Width> weights[stages];
  Tile<Height> result[Results][panels];  ///< Tiles use them in turn. One comes to its worker with the residual in it.
  Barrier full[stages], empty[stages], may_multiply[workers], has_result[workers];
};

/// The block's tile in one round.
template <class Memory>
struct Place {
  int row, feature;
  bool exists;

  template <class T>
  __device__ Place(const Arguments<T>& a, int round) {
    const unsigned index = blockIdx.x + round * gridDim.x, tile = min(index, a.tiles - 1);
    const unsigned before = tile / a.band_tiles * a.band, place = tile % a.band_tiles,
                   across = min(a.band, a.across - before);
    row = place / across * Memory::height, feature = (before + place % across) * Memory::features,
    exists = index == tile;
  }
};

template <Ending End, class T, class Memory>
__device__ void hand_over_result(const Arguments<T>& a, Memory& shared, int round) {
  const Place<Memory> place(a, round);
  if (!place.exists) return;
  Barrier& barrier = shared.has_result[round % workers];
  barrier.arrive_expecting(End == Ending::residual ? sizeof shared.result[0] : 0);
  for (int panel = 0; End == Ending::residual && panel < Memory::panels; ++panel)
    load_tile(&shared.result[round % Memory::results][panel], a.residual, place.row,
              place.feature + panel * tile_columns, barrier);
}

/// One thread's job.
template <Ending End, class T, class Memory>
__device__ void load(const Arguments<T>& a, Memory& shared) {
  const auto begin_stage = [&](unsigned step, int feature, int column) {
    const int stage = step % Memory::stages;
    shared.empty[stage].wait(step / Memory::stages - 1);
    shared.full[stage].arrive_expecting(Memory::stage_bytes);
    if constexpr (Memory::column_major) {
      for (int first = 0; first < Memory::width; first += tile_columns)
        load_tile(shared.weights[stage].packs[first], a.weight, column, feature + first, shared.full[stage]);
    } else {
      load_tile(&shared.weights[stage], a.weight, feature, column, shared.full[stage]);
      if constexpr (Memory::features < Memory::width)
        load_tile(shared.weights[stage].packs[Memory::features], a.weight, a.width + feature, column,
                  shared.full[stage]);
    }
  };
  const unsigned early = a.settled ? min(Memory::stages, a.depth_tiles) : 0;
  for (unsigned step = 0; step < early; ++step) begin_stage(step, Place<Memory>(a, 0).feature, step * tile_columns);
  await_inputs();
  for (int round = 0; round < Memory::results; ++round) hand_over_result<End>(a, shared, round);

  const int half = blockIdx.x % cluster * Memory::height / cluster;
  for (unsigned round = 0, step = 0;; ++round) {
    const Place<Memory> place(a, round);
    if (!place.exists) return;
    for (int column = 0; column < a.depth_tiles * tile_columns; column += tile_columns, ++step) {
      if (step >= early) begin_stage(step, place.feature, column);
      const int stage = step % Memory::stages;
      broadcast_tile(shared.x[stage].packs[half], a.x, place.row + half, column, shared.full[stage], 0b11);
    }
  }
}

template <class T, class Memory, int Slabs, int Count>
__device__ void multiply_tile(const Arguments<T>& a, Memory& shared, int round, float (&sums)[Slabs][Count]) {
  const int worker = round % workers, lane = threadIdx.x % warp_size;
  const auto free_stage = [&](unsigned step) {
    if (lane < cluster) shared.empty[step % Memory::stages].arrive_in_block(lane);
  };
  WEFT_UNROLL
  for (auto& slab : sums) pin(slab);
  shared.may_multiply[worker].wait(round / workers - (worker == 0));
  const unsigned first = round * a.depth_tiles, end = first + a.depth_tiles;
#pragma unroll 1
  for (unsigned step = first; step < end; ++step) {
    const int stage = step % Memory::stages;
    shared.full[stage].wait(step / Memory::stages);
    begin_products();
    WEFT_UNROLL
    for (int i = 0; i < steps_per_tile * Slabs; ++i) {
      const TileSlice x(shared.x[stage], i % Slabs * warpgroup_rows, i / Slabs);
      const TileSlice weights = Memory::column_major ? TileSlice(shared.weights[stage], i / Slabs * 16, 0)
                                                     : TileSlice(shared.weights[stage], 0, i / Slabs);
      if constexpr (Memory::is_fp8) {
        start_fp8_product(sums[i % Slabs], x, weights);
      } else {
        start_product<T, Memory::column_major>(sums[i % Slabs], x, weights);
      }
    }
    commit_products();
    await_products<1>();
    if (step > first) free_stage(step - 1);
  }
  shared.may_multiply[1 - worker].arrive();
  await_products<0>();
  WEFT_UNROLL
  for (auto& slab : sums) pin(slab);
  free_stage(end - 1);
}

__device__ inline void meet_worker(int worker) {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + worker), "n"(warpgroup_size) : "memory");
}

/// Rounds the sums into the result, which the worker must have been handed, and starts to store it.
template <Ending End, class T, class Memory, int Slabs, int Count>
__device__ void write_tile(Memory& shared, const float (&sums)[Slabs][Count], const CUtensorMap& target,
                           const Place<Memory>& place, int round) {
  auto& result = shared.result[round % Memory::results];
  const int worker = round % workers, thread = threadIdx.x % warpgroup_size, lane = thread % warp_size;
  const auto finish = [](float sum, float other) { return End == Ending::residual ? sum + other : sum; };
  WEFT_UNROLL
  for (int slab = 0; slab < Slabs; ++slab) {
    const int row = slab * warpgroup_rows + thread / warp_size * 16 + lane % 16;
    WEFT_UNROLL
    for (int step = 0; step < Memory::width / 16; ++step) {
      uint4* pack = result[step / steps_per_tile].pack(row, step % steps_per_tile * 2 + lane / 16);
      uint32_t pairs[4] = {};
      if constexpr (End == Ending::residual) load_matrices(pairs, pack);
      WEFT_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float* sum = sums[slab] + step * 8 + i * 2;
        const float2 other = widen_pair<T>(pairs[i]);
        pairs[i] = round_pair<T>(finish(sum[0], other.x), finish(sum[1], other.y));
      }
      store_matrices(pack, pairs);
    }
  }
  publish_to_copies();
  meet_worker(worker);
  for (int panel = 0; thread == 0 && panel < Memory::panels; ++panel)
    store_tile(&result[panel], target, place.row, place.feature + panel * tile_columns);
  __syncwarp();
}

template <Ending End, class T, class Memory>
__device__ void end_tile(const Arguments<T>& a, Memory& shared, int round) {
  if (threadIdx.x % warpgroup_size == 0) {
    await_stored_tiles();
    hand_over_result<End>(a, shared, round + Memory::results);
  }
  __syncwarp();
}

/// Sets the sums of `Columns` columns, from `First` on, to the biases from `feature` on, of which there are `width`.
template <int First, int Columns, class T, int Slabs, int Count>
__device__ void start_from_bias(float (&sums)[Slabs][Count], const T* biases, int feature, int width) {
  WEFT_UNROLL
  for (int i = 0; i < Columns / 2; i += 4) {
    const int own = feature + 2 * i + threadIdx.x % 4 * 2;
    const float2 bias = widen_pair<T>(biases && own < width ? *reinterpret_cast<const uint32_t*>(biases + own) : 0);
    WEFT_UNROLL
    for (int slab = 0; slab < Slabs; ++slab) {
      float* sum = sums[slab] + First / 2 + i;
      sum[0] = sum[2] = bias.x, sum[1] = sum[3] = bias.y;
    }
  }
}

/// A worker's job in one round.
template <Ending End, class T, class Memory>
__device__ void make_tile(const Arguments<T>& a, Memory& shared, int round) {
  constexpr int slabs = Memory::height / warpgroup_rows;
  const Place<Memory> place(a, round);
  const int worker = round % workers;

  float sums[slabs][Memory::width / 2];
  start_from_bias<0, Memory::width>(sums, a.bias, place.feature, a.width);
  multiply_tile(a, shared, round, sums);

  WEFT_UNROLL
  for (auto& slab : sums) activate_all<DeviceMath>(End == Ending::gelu ? Activation::gelu : Activation::none, slab);
  shared.has_result[worker].wait(round / workers);
  write_tile<End, T>(shared, sums, a.out, place, round);
  end_tile<End>(a, shared, round);
}

template <class T, class Memory, Ending End>
__global__ void __launch_bounds__(threads, 1) multiply(const __grid_constant__ Arguments<T> a) {
#if WEFT_IS_HOPPER
  extern __shared__ Tile<8> tiles[];
  Memory& shared = *reinterpret_cast<Memory*>(tiles);
  const int role = uniform(threadIdx.x / warpgroup_size);
  if (threadIdx.x < Memory::stages) {
    shared.full[threadIdx.x].set_up(1);
    shared.empty[threadIdx.x].set_up(cluster * warpgroup_size / warp_size);
  }
  if (threadIdx.x < workers)
    shared.may_multiply[threadIdx.x].set_up(warpgroup_size), shared.has_result[threadIdx.x].set_up(1);
  if (threadIdx.x == warp_size)
    prefetch_map(a.weight), prefetch_map(a.x), prefetch_map(a.residual), prefetch_map(a.out);
  __syncthreads();
  meet_cluster();
  release_next_kernel();

  if (role == workers) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");  // The workers take the registers that this frees.
    if (threadIdx.x % warpgroup_size < warp_size && is_elected_lane()) load<End>(a, shared);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    await_inputs();
    for (int round = role; Place<Memory>(a, round).exists; round += workers) make_tile<End>(a, shared, round);
  }
  __syncwarp();
  meet_cluster();  // A block must outlive the other's arrivals at its barriers.
#else
  __trap();
#endif
}

template <class Memory>
int64_t tiles_across(const TensorView& out) {
  return round_up(ceil_div(out.width(), Memory::features), cluster);
}

template <class Memory>
int64_t count_tiles(const TensorView& out) {
  return tiles_across<Memory>(out) * ceil_div(out.rows(), Memory::height);
}

struct Candidate {
  double time;  // In the time that one element of the largest tile takes.
  Kernel kernel;
};

/// Smaller tiles fill the last round better, but load more for each product, by `slowness`. Nothing hides
/// the `last_ending`, which is a share of a round.
template <class Memory>
double time_of(const Operands& bound, double slowness, double last_ending = 0.3) {
  const int64_t rounds = ceil_div(count_tiles<Memory>(bound.outputs[0]), bound.context.gpu().processors);
  return Memory::height * Memory::width * (rounds * slowness + last_ending);
}

template <class T, class Memory>
void start(void (*kernel)(Arguments<T>), const Operands& operands, const TensorView& residual,
           const Extras& extras = {}) {
  constexpr int64_t band_bytes = 14 << 20;
  const auto& in = operands.inputs;
  const TensorView &x = in[Matmul::x], &weight = in[Matmul::weight], &out = operands.outputs[0];
  const int across = tiles_across<Memory>(out), tiles = count_tiles<Memory>(out);
  const int band = round_up(ceil_div(across, ceil_div(weight.bytes(), band_bytes)), cluster);
  const int blocks = std::min(tiles, operands.context.gpu().processors / cluster * cluster);
  launch(operands.context, kernel, {blocks, threads, sizeof(Memory), cluster},
         Arguments<T>{
             tile_map(x, Memory::height / cluster),
             Memory::column_major ? tile_map(weight.transpose(0, 1), tile_columns) : tile_map(weight, Memory::features),
             tile_map(residual, Memory::height), tile_map(out, Memory::height),
             static_cast<const T*>(in[Matmul::bias].data), int(out.width()),
             int(ceil_div(x.width() * size_of(x.dtype), sizeof(Tile<8>) / 8)), across, band, tiles / across * band,
             tiles, operands.settled[Matmul::weight], extras});
}

}  // namespace weft::cuda::many_rows
