// Products of up to 64 rows by large weights on Hopper, which take as long as it takes to read the weights.
//
// A block takes tiles of 128 features in turn. Its last warp keeps a ring of stages full, with the first weights there
// before the rows exist, and a warpgroup multiplies. Where tiles are few, the blocks of a cluster are
// the parts of one tile's depth. A tile has two halves of 64 features: neighbours, or gates and what they multiply.
#pragma once

#include "weft/ops/cuda/streamed_tiles.cuh"
#include "weft/ops/cuda/warpgroups.cuh"
#include "weft/ops/matmul/epilogue.cuh"

namespace weft::cuda::large_weights {

constexpr int half_features = 64, most_rows = warpgroup_rows, most_stages = 12, warp_rows = 16;
constexpr int groups = half_features / 8;  ///< Of 8 features from each half. The parts finish them in turn.
constexpr int threads = warpgroup_size + warp_size;

using Weights = Tile<2 * half_features>;

template <class T>
struct Arguments {
  CUtensorMap x, weight;
  Epilogue<T> epilogue;
  int tiles, depth_tiles, parts;
  int stages, x_bytes;
  int mail_bytes;  ///< 0 if the sums go straight to the output.
  bool gated, settled;

  __device__ int first_feature(int tile, int half) const {
    return gated ? tile * half_features + half * epilogue.width : (2 * tile + half) * half_features;
  }
};

/// Shared memory holds the stages, then the mail, then these. A stage has only the rows that exist, ahead of its
/// weights. A product reads 64 all the same, and its sums for the others are dropped.
struct Barriers {
  Barrier full[most_stages], empty[most_stages], has_mail;
};

/// Each thread that has a row gets as many sums as it makes.
WEFT_HOST_DEVICE inline int mail_threads(int rows) { return (rows + warp_rows - 1) / warp_rows * warp_size; }
inline int mail_bytes(int rows) { return mail_threads(rows) * 2 * groups * sizeof(float4); }

template <class T>
class Block {
 public:
  __device__ Block(const Arguments<T>& a, std::byte* memory)
      : a_(a),
        stages_(memory),
        mail_(reinterpret_cast<float4*>(memory + a.stages * stage_bytes_)),
        barriers_(*reinterpret_cast<Barriers*>(mail_ + a.mail_bytes / sizeof(float4))) {
    if (threadIdx.x < a.stages)
      barriers_.full[threadIdx.x].set_up(1), barriers_.empty[threadIdx.x].set_up(warpgroup_size / warp_size);
    if (threadIdx.x == warpgroup_size) {
      prefetch_map(a.weight), prefetch_map(a.x);
      barriers_.has_mail.set_up(1), barriers_.has_mail.arrive_expecting(a.mail_bytes);
    }
    __syncthreads();
    if (a.parts > 1) meet_cluster();
  }

  __device__ bool is_loader() const { return uniform(threadIdx.x) >= warpgroup_size; }

  /// One thread's job.
  __device__ void load() {
    const auto load_weights = [&](int stage, int tile, int step) {
      barriers_.full[stage].arrive_expecting(stage_bytes_);
      for (int half = 0; half < 2; ++half)
        stream_tile(weights(stage).packs[half * half_features], a_.weight, a_.first_feature(tile, half),
                    step * tile_columns, barriers_.full[stage]);
    };
    const int early = a_.settled ? min(a_.stages, end_step_ - first_step_) : 0;
    for (int stage = 0; stage < early; ++stage) load_weights(stage, first_tile_, first_step_ + stage);
    await_inputs();
    for (int tile = first_tile_; tile < a_.tiles; tile += tile_step_)
      for (int step = first_step_; step < end_step_; ++step, advance()) {
        barriers_.empty[stage_].wait(round_ - 1);
        if (round_ > 0 || stage_ >= early) load_weights(stage_, tile, step);
        load_tile(&x(stage_), a_.x, 0, step * tile_columns, barriers_.full[stage_]);
      }
  }

  __device__ void work() {
    if (!a_.settled) await_inputs();
    for (int tile = first_tile_; tile < a_.tiles; tile += tile_step_) {
      float sums[8 * groups];
      start_with_biases(sums, tile);
      await_inputs();
      multiply(sums);
      if (threadIdx.x >= mail_threads_) continue;
      if (a_.mail_bytes == 0) {
        finish<groups>(sums, tile, 0, {});
      } else {
        post(sums);
        for (int group = part_; group < groups; group += a_.parts) collect(tile, group);
      }
    }
  }

 private:
  __device__ Tile<8>& x(int stage) const { return *reinterpret_cast<Tile<8>*>(stages_ + stage * stage_bytes_); }
  __device__ Weights& weights(int stage) const {
    return *reinterpret_cast<Weights*>(stages_ + stage * stage_bytes_ + a_.x_bytes);
  }
  __device__ void advance() {
    if (++stage_ == a_.stages) stage_ = 0, ++round_;
  }

  /// The first of a thread's two features.
  __device__ int feature(int tile, int half, int group) const {
    return a_.first_feature(tile, half) + group * 8 + threadIdx.x % 4 * 2;
  }

  /// Where a group's owner keeps what one part found.
  __device__ float4& letter(int half, int group, int from) const {
    return mail_[(half * groups + (group & -a_.parts) + from) * mail_threads_ + threadIdx.x];
  }

  __device__ void start_with_biases(float (&sums)[8 * groups], int tile) const {
    const int last = (a_.gated ? 2 : 1) * a_.epilogue.width - 1;
    const auto load = [&]<class U>(const U* biases) {
      WEFT_UNROLL
      for (int i = 0; i < 4 * groups; ++i)
        sums[i / 2 * 4 + i % 2] = sums[i / 2 * 4 + i % 2 + 2] =
            biases && part_ == 0 ? float(biases[min(feature(tile, i / 2 / groups, i / 2 % groups) + i % 2, last)]) : 0;
    };
    a_.epilogue.widened ? load(static_cast<const float*>(a_.epilogue.bias))
                        : load(static_cast<const T*>(a_.epilogue.bias));
    pin(sums);
  }

  __device__ void multiply(float (&sums)[8 * groups]) {
#pragma unroll 1
    for (int step = first_step_; step < end_step_; ++step, advance()) {
      barriers_.full[stage_].wait(round_);
      begin_products();
      WEFT_UNROLL
      for (int i = 0; i < steps_per_tile; ++i)
        start_product<T>(sums, TileSlice(x(stage_), 0, i), TileSlice(weights(stage_), 0, i));
      commit_products();
      await_products<0>();
      if (threadIdx.x % warp_size == 0) barriers_.empty[stage_].arrive();
    }
    pin(sums);
  }

  __device__ void post(const float (&sums)[8 * groups]) {
    WEFT_UNROLL
    for (int i = 0; i < 2 * groups; ++i) {
      const float4 values{sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
      float4& to = letter(i / groups, i % groups, part_);
      a_.parts == 1 ? void(to = values) : send(&to, i & (a_.parts - 1), values, barriers_.has_mail);
    }
  }

  /// Pair i of a thread's sums over `Groups` groups is in its upper or lower row, and its half's groups follow each
  /// other.
  __device__ int row(int i) const {
    return threadIdx.x / warp_size * warp_rows + threadIdx.x % warp_size / 4 + i % 2 * 8;
  }
  __device__ int count(int i, int column) const { return row(i) < a_.epilogue.rows ? a_.epilogue.width - column : 0; }

  __device__ void collect(int tile, int group) {
    const Rows<T>& residual = a_.epilogue.residual;
    uint32_t added[4];
    WEFT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int column = feature(tile, i / 2, group);
      added[i] = load_pair(residual[row(i)] + column, residual && count(i, column) > 0);
    }
    if (a_.parts > 1) barriers_.has_mail.wait(0);
    float4 first = letter(0, group, 0), second = letter(1, group, 0);
    for (int part = 1; part < a_.parts; ++part)
      first = first + letter(0, group, part), second = second + letter(1, group, part);
    float sums[] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
    finish<1>(sums, tile, group, added);
  }

  template <int Groups>
  __device__ void finish(float (&sums)[8 * Groups], int tile, int first_group,
                         const uint32_t (&added)[4 * Groups]) const {
    const Epilogue<T>& e = a_.epilogue;
    auto& halves = reinterpret_cast<float(&)[2][4 * Groups]>(sums);
    if (e.activation != Activation::none) {
      activate_all<DeviceMath>(e.activation, halves[0]);
      if (!a_.gated) activate_all<DeviceMath>(e.activation, halves[1]);
    }
    WEFT_UNROLL
    for (int i = 0; i < 4 * Groups; ++i) halves[0][i] *= a_.gated ? halves[1][i] : 1;

    const auto store = [&]<class U>(U) {
      WEFT_UNROLL
      for (int i = 0; i < 4 * Groups; ++i) {
        const int first = feature(tile, i / 2 / Groups, first_group), further = i / 2 % Groups * 8;
        U* to = reinterpret_cast<U*>(e.out + int64_t{row(i)} * e.out_row_bytes) + first + further;
        const float2 term = widen_pair<T>(added[i]);
        store_some(to, sums[2 * i] + term.x, sums[2 * i + 1] + term.y, count(i, first) - further);
      }
    };
    e.widened ? store(float{}) : store(T{});
  }

  const Arguments<T>& a_;
  const int stage_bytes_ = a_.x_bytes + sizeof(Weights);
  const int mail_threads_ = mail_threads(a_.epilogue.rows);
  const int part_ = blockIdx.x % a_.parts, first_tile_ = blockIdx.x / a_.parts, tile_step_ = gridDim.x / a_.parts;
  const int first_step_ = part_ * a_.depth_tiles / a_.parts, end_step_ = (part_ + 1) * a_.depth_tiles / a_.parts;
  std::byte* stages_;
  float4* mail_;
  Barriers& barriers_;
  int stage_ = 0, round_ = 0;
};

template <class T>
__global__ void __launch_bounds__(threads) multiply_large(const __grid_constant__ Arguments<T> a) {
#if WEFT_IS_HOPPER
  extern __shared__ Tile<8> memory[];
  release_next_kernel();
  Block<T> block(a, reinterpret_cast<std::byte*>(memory));
  if (!block.is_loader())
    block.work();
  else if (is_elected_lane())
    block.load();
#else
  __trap();
#endif
}

}  // namespace weft::cuda::large_weights
