// Products of up to a few hundred rows on Hopper, as in an encoder at batch 1, where the time goes to latency.
//
// A block is one warpgroup, and owns 64 features of `Height` rows over `Tiles` times 64 columns of the depth. While the
// kernel ahead still runs, its weights pass through shared memory into registers. The rows then take their place, so
// that the blocks of two kernels fit on one processor. The blocks of a cluster are the parts of a greater depth.
#pragma once

#include "weft/ops/cuda/streamed_tiles.cuh"
#include "weft/ops/cuda/warpgroups.cuh"
#include "weft/ops/matmul/epilogue.cuh"
#include "weft/ops/matmul/folded_norm.cuh"

namespace weft::cuda::some_rows {

constexpr int features = warpgroup_rows, warps = warpgroup_size / warp_size;
constexpr int batch_tiles = 2;  // For each barrier.
constexpr int tile_packs = tile_columns / pack_size;

template <class T>
struct Arguments {
  CUtensorMap x, weight;
  Epilogue<T> epilogue;
  FoldedNorm<T> norm;
  int depth, parts;
  int across;  ///< Blocks along the features.
  bool settled;
};

template <int Tiles, int Height, bool Normed>
struct Shared {
  static constexpr int tiles = Tiles, height = Height, batches = Tiles / batch_tiles, groups = Height / 8;
  static constexpr bool normed = Normed;

  union {
    Tile<features> weights[Tiles];
    Tile<Height> x[Tiles];
  };
  uint4 scale[Normed ? Tiles * tile_packs : 1], shift[Normed ? Tiles * tile_packs : 1];
  Statistics statistics[Height];
  Barrier has_weights[batches], has_x[batches], has_mail;

  /// What the parts send each other follows, in slots with a place for each thread. With a norm, each part has a slot
  /// for its constants and one for its moments. Then it has one for each group of 8 rows that this part finishes.
  using Slot = float4[warpgroup_size];
  __device__ Slot& constants(int part) { return reinterpret_cast<Slot*>(&has_mail + 2)[2 * part]; }
  __device__ float2* moments(int part, int warp) {
    return reinterpret_cast<float2*>(&constants(part) + 1) + warp * Height;
  }
  __device__ Slot* sums(int parts) { return &constants(Normed ? parts : 0); }

  static size_t bytes(int parts) {
    const size_t slots = (Normed ? 2 * parts : 0) + (parts > 1 ? round_up(groups, parts) : 0);
    return offsetof(Shared, has_mail) + 2 * sizeof(Barrier) + slots * sizeof(Slot);
  }
};

/// The steps of one block's work, in their order.
template <class T, class Memory>
class Block {
  static constexpr int tiles = Memory::tiles, height = Memory::height, groups = Memory::groups;
  static constexpr bool normed = Memory::normed;

 public:
  __device__ Block(const Arguments<T>& a, Memory& shared) : a_(a), shared_(shared) {}

  __device__ bool is_idle() const { return first_row_ >= a_.epilogue.rows; }

  __device__ void set_up_barriers() {
    const auto expect = [](Barrier& barrier, int bytes) { barrier.set_up(1), barrier.arrive_expecting(bytes); };
    if (warp_ == 0 && lane_ < Memory::batches) expect(shared_.has_weights[lane_], batch_tiles * sizeof(Tile<features>));
    if (warp_ == 1 && lane_ < Memory::batches) expect(shared_.has_x[lane_], batch_tiles * sizeof(Tile<height>));
    if (warp_ == 2 && lane_ == 0) {
      constexpr int slot_bytes = sizeof(typename Memory::Slot);
      constexpr int norm_bytes = normed ? slot_bytes + warps * height * sizeof(float2) : 0;
      expect(shared_.has_mail, a_.parts * (own_groups_ * slot_bytes + norm_bytes));
    }
    if (warp_ == 3 && lane_ == 0) prefetch_map(a_.weight), prefetch_map(a_.x);
    __syncthreads();
  }

  __device__ void load_weights() {
    start_tiles<true>(shared_.weights, a_.weight, first_feature_, shared_.has_weights);
    if constexpr (normed) {
      const int column = first_column_ + threadIdx.x * pack_size;
      const uint4 scale = a_.norm.load_scale(column, column < a_.depth),
                  shift = a_.norm.load_shift(column, column < a_.depth);
      if (threadIdx.x < tiles * tile_packs) shared_.scale[threadIdx.x] = scale, shared_.shift[threadIdx.x] = shift;
      __syncthreads();
    }
    if (feature_ < a_.epilogue.width && part_ == 0)
      bias_ = a_.epilogue.biases(feature_ + swapped_, feature_ + !swapped_);

    float weight_sums[4] = {}, shifted[4] = {};
    const int row = warp_ * 16 + lane_ % 8 * 2 + (lane_ / 8 % 2 ^ lane_ % 8 / 4);  // See `swapped_`.
    WEFT_UNROLL
    for (int step = 0; step < tiles * steps_per_tile; ++step) {
      const int tile = step / steps_per_tile;
      if (step % (batch_tiles * steps_per_tile) == 0) shared_.has_weights[tile / batch_tiles].wait(0);
      load_matrices(weights_[step], shared_.weights[tile].pack(row, step % steps_per_tile * 2 + lane_ / 16));
      if constexpr (normed) {
        uint32_t norm[4];  // The scale and the shift, the same in every column.
        load_matrices(norm, (lane_ < 16 ? shared_.scale : shared_.shift) + 2 * step + lane_ / 8 % 2);
        multiply_add<T>(shifted, weights_[step], norm[2], norm[3]);
        WEFT_UNROLL
        for (int i = 0; i < 4; ++i) weights_[step][i] = multiply_pairs<T>(weights_[step][i], norm[i / 2]);
        multiply_add<T>(weight_sums, weights_[step], ones<T>().x, ones<T>().x);
      }
    }
    publish_to_copies();
    __syncthreads();
    if (a_.parts > 1) meet_cluster();
    if constexpr (normed)
      tell_all_parts(&shared_.constants(part_)[threadIdx.x],
                     {float4{weight_sums[0], weight_sums[2], bias_.x + shifted[0], bias_.y + shifted[2]}});
  }

  __device__ void prepare() {
    const int own_row = first_row_ + part_ * 8 + lane_ % 4 * 2;
    rows_left_ = feature_ < a_.epilogue.width ? min(first_row_ + height, a_.epilogue.rows) - own_row : 0;
    out_ = computed_now(a_.epilogue.address(own_row, feature_));
    if constexpr (!normed) residual_ = computed_now(a_.epilogue.residual[own_row] + feature_);
    WEFT_UNROLL
    for (int i = 0; i < 4 * groups; ++i) sums_[i] = normed ? 0 : i % 4 < 2 ? bias_.x : bias_.y;
    pin(sums_);
  }

  __device__ void multiply() {
    start_tiles<false>(shared_.x, a_.x, first_row_, shared_.has_x);
    if (!normed && a_.epilogue.residual) {
      WEFT_UNROLL
      for (int i = 0; i < 2 * groups; ++i)
        added_[i] =
            load_pair(residual_ + int64_t{rows_down(i)} * int(a_.epilogue.residual.stride), rows_down(i) < rows_left_);
    }
    WEFT_UNROLL
    for (int batch = 0; batch < Memory::batches; ++batch) {
      constexpr int steps = batch_tiles * steps_per_tile;
      shared_.has_x[batch].wait(0);
      begin_products();
      WEFT_UNROLL
      for (int step = batch * steps; step < (batch + 1) * steps; ++step)
        start_product<T>(sums_, weights_[step], {shared_.x[0], step / steps_per_tile * height, step % steps_per_tile});
      commit_products();
    }
    await_products<0>();
    pin(sums_);
  }

  /// Each warp sums every fourth tile of the rows. Until now, the weights left no registers for that.
  __device__ void measure_rows() {
    using RowMoments = Moments<T, groups <= 4 ? 2 : 1>;
    RowMoments moments[groups];
    WEFT_UNROLL
    for (int half = 0; half < 2 * tiles / warps; ++half) {
      Tile<height>& tile = shared_.x[half / 2 * warps + warp_];
      WEFT_UNROLL
      for (int group = 0; group < groups; ++group) {
        uint32_t x[4];
        load_matrices(x, tile.pack(lane_ % 8, half % 2 * 4 + lane_ / 8) + group * 8 * tile_packs);
        moments[group].add({x[0], x[1], x[2], x[3]});
      }
    }
    if (!RowMoments::lane_has_them()) return;
    float2 values[groups];
    WEFT_UNROLL
    for (int group = 0; group < groups; ++group) values[group] = moments[group].take();
    tell_all_parts(shared_.moments(part_, warp_) + lane_ / 4, values, 8);
  }

  /// The parts take the groups of rows in turn. Afterwards, a part's first sums are the whole ones of its own groups.
  __device__ void add_parts() {
    if (a_.parts == 1) return;
    auto* slots = shared_.sums(a_.parts);
    WEFT_UNROLL
    for (int group = 0, owner = 0, slot = part_; group < groups; ++group) {
      const float* sum = sums_ + 4 * group;
      send(&slots[slot][threadIdx.x], owner, {sum[0], sum[1], sum[2], sum[3]}, shared_.has_mail);
      if (++owner == a_.parts) owner = 0, slot += a_.parts;
    }
    shared_.has_mail.wait(0);
    WEFT_UNROLL
    for (int group = 0; group < (groups + 1) / 2; ++group) {
      if (group >= own_groups_) break;
      const float4 total = sum_over_parts([&](int part) { return slots[group * a_.parts + part][threadIdx.x]; });
      float* sum = sums_ + 4 * group;
      sum[0] = total.x, sum[1] = total.y, sum[2] = total.z, sum[3] = total.w;
    }
  }

  __device__ void apply_norm() {
    if (a_.parts == 1) __syncthreads();
    if (threadIdx.x < height) {
      shared_.statistics[threadIdx.x] = a_.norm.statistics(sum_over_parts([&](int part) {
        const auto of = [&](int warp) { return shared_.moments(part, warp)[threadIdx.x]; };
        return (of(0) + of(1)) + (of(2) + of(3));
      }));
    }
    // 1 W'^T of the upper and the lower feature, then their biases plus shift W^T.
    const float4 constants = sum_over_parts([&](int part) { return shared_.constants(part)[threadIdx.x]; });
    __syncthreads();
    WEFT_UNROLL
    for (int i = 0; i < 2 * groups; ++i) {
      const Statistics of_row =
          shared_.statistics[min(part_ * 8 + i / 2 * 8 * a_.parts, height - 8) + lane_ % 4 * 2 + i % 2];
      upper(i) = of_row.correct(upper(i), constants.x) + constants.z;
      lower(i) = of_row.correct(lower(i), constants.y) + constants.w;
    }
  }

  __device__ void finish() {
    if (a_.epilogue.activation != Activation::none) activate_all<DeviceMath>(a_.epilogue.activation, sums_);
    const auto store = [&]<class U>(U) {
      WEFT_UNROLL
      for (int i = 0; i < 2 * groups; ++i) {
        const float2 term = normed ? float2{-0.f, -0.f} : widen_pair<T>(added_[i]);
        store_pair<U>(out_ + int64_t{rows_down(i)} * a_.epilogue.out_row_bytes,
                      (swapped_ ? lower(i) : upper(i)) + term.x, (swapped_ ? upper(i) : lower(i)) + term.y,
                      rows_down(i) < rows_left_);
      }
    };
    a_.epilogue.widened ? store(float{}) : store(T{});
  }

  /// The blocks along the features all have the same rows, and share them out.
  __device__ void write_normalized() {
    if (!a_.norm.normalized) return;
    constexpr int packs = tiles * tile_packs;
    for (unsigned index = place_ % a_.across * warpgroup_size + threadIdx.x; index < height * packs;
         index += a_.across * warpgroup_size) {
      const int row = index / packs, pack = index % packs, column = first_column_ + pack * pack_size;
      if (first_row_ + row < a_.epilogue.rows && column < a_.depth)
        a_.norm.write(first_row_ + row, column, *shared_.x[pack / tile_packs].pack(row, pack % tile_packs),
                      shared_.statistics[row], shared_.scale[pack], shared_.shift[pack]);
    }
  }

 private:
  // Pair i of a thread is its two features in one row, which lies this far below its first.
  __device__ int rows_down(int i) const { return i / 2 * 8 * a_.parts + i % 2; }
  __device__ float& upper(int i) { return sums_[i / 2 * 4 + i % 2]; }
  __device__ float& lower(int i) { return sums_[i / 2 * 4 + i % 2 + 2]; }

  template <bool Streamed, int Height>
  __device__ void start_tiles(Tile<Height>* to, const CUtensorMap& map, int row, Barrier* barriers) const {
    if (!is_elected_lane()) return;
    WEFT_UNROLL
    for (int i = 0; i < tiles / warps; ++i) {
      const unsigned tile = i * warps + warp_;
      const int column = first_column_ + tile * tile_columns;
      Barrier& barrier = barriers[tile / batch_tiles];
      Streamed ? stream_tile(&to[tile], map, row, column, barrier) : load_tile(&to[tile], map, row, column, barrier);
    }
  }

  template <class Value, int Count>
  __device__ void tell_all_parts(Value* to, const Value (&values)[Count], int stride = 0) {
    if (a_.parts == 1) {
      WEFT_UNROLL
      for (int i = 0; i < Count; ++i) to[i * stride] = values[i];
      return;
    }
#pragma unroll 1
    for (int part = 0; part < a_.parts; ++part) {
      WEFT_UNROLL
      for (int i = 0; i < Count; ++i) send(to + i * stride, part, values[i], shared_.has_mail);
    }
  }

  template <class Term>
  __device__ auto sum_over_parts(const Term& term) const {
    auto total = term(0);
#pragma unroll 3
    for (int part = 1; part < a_.parts; ++part) total = total + term(part);
    return total;
  }

  const Arguments<T>& a_;
  Memory& shared_;
  const int warp_ = uniform(threadIdx.x / warp_size), lane_ = threadIdx.x % warp_size;
  const int part_ = blockIdx.x % a_.parts, place_ = blockIdx.x / a_.parts;
  const int first_feature_ = place_ % a_.across * features, first_row_ = place_ / a_.across * height;
  const int first_column_ = part_ * tiles * tile_columns, own_groups_ = (groups - part_ + a_.parts - 1) / a_.parts;
  // A thread's upper and lower sums are this feature and the next, so that it can store them together. Half of the
  // lanes have them the other way round, which keeps `load_matrices` free of bank conflicts.
  const int feature_ = first_feature_ + warp_ * 16 + lane_ / 4 * 2;
  const bool swapped_ = lane_ >= warp_size / 2;

  uint32_t weights_[tiles * steps_per_tile][4], added_[2 * groups] = {};
  float sums_[4 * groups];
  float2 bias_{};
  int rows_left_;
  const T* residual_;
  std::byte* out_;
};

template <class T, class Memory>
__global__ void __launch_bounds__(warpgroup_size) multiply(const __grid_constant__ Arguments<T> a) {
#if WEFT_IS_HOPPER
  extern __shared__ Tile<8> memory[];
  release_next_kernel();
  Block<T, Memory> block(a, *reinterpret_cast<Memory*>(memory));
  if (block.is_idle()) return await_inputs();
  block.set_up_barriers();
  if (!a.settled) await_inputs();
  block.load_weights();
  block.prepare();

  await_inputs();
  block.multiply();
  if constexpr (Memory::normed) block.measure_rows();
  block.add_parts();
  if constexpr (Memory::normed) block.apply_norm();
  block.finish();
  if constexpr (Memory::normed) block.write_normalized();
#else
  __trap();
#endif
}

}  // namespace weft::cuda::some_rows
