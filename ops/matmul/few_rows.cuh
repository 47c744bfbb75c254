// Products of a few rows, as in decoding, where the time goes to latency and to reading the weights once.
//
// A block owns a tile of 16 or 32 features for 8 to 32 rows, and its warps split the depth. They load their weights
// while the kernel ahead still runs. Each instruction after the wait adds to a step's time, so all else comes before.
#pragma once

#include "weft/ops/matmul/few_rows_warp.cuh"

namespace weft::cuda::few_rows {

/// The sum of `term(i)` for `Count` values of i from `first`, as a tree.
template <int Count, class Term>
__device__ auto sum_of(const Term& term, int first = 0) {
  if constexpr (Count == 1) {
    return term(first);
  } else {
    return sum_of<Count / 2>(term, first) + sum_of<Count - Count / 2>(term, first + Count / 2);
  }
}

template <class Shape, class T>
__device__ Statistics statistics(const Arguments<T>& a, const typename Shape::Part* parts, int row) {
  return a.norm.statistics(sum_of<Shape::warps>([&](int warp) { return parts[warp].moments[row]; }));
}

/// One thread's pair of features in one row of a tile, from the warps' sums to memory.
template <class T, class Shape, bool Normed>
class Result {
  static_assert(Shape::pairs * Shape::rows <= Shape::threads);
  using Part = typename Shape::Part;

 public:
  __device__ Result(const Arguments<T>& a, int tile) : a_(a) {
    const int row = blockIdx.y * Shape::rows + row_, pair = tile * Shape::pairs + pair_;
    const int first = a.template feature<Shape::turns>(pair, 0), second = a.template feature<Shape::turns>(pair, 1);
    const bool turns = Shape::turns && pair < a.rotary.count;
    const int column = turns ? first : a.gated ? pair : 2 * pair;
    count_ = row_ < Shape::rows && row < a.epilogue.rows ? min(a.epilogue.width - column, a.gated ? 1 : 2) : 0;
    bias_ = a.epilogue.biases(first, second);
    if constexpr (Shape::coded) scales_ = {a.codes.scales[first], a.codes.scales[second]};
    if (turns && count_ > 0) turn_ = a.rotary.turn(row, pair), gap_ = second - first;
    out_ = computed_now(a.epilogue.address(row, column));
    if constexpr (!Normed) residual_ = computed_now(a.epilogue.residual[row] + column);
  }

  __device__ void load_residual() {
    if (Normed || !a_.epilogue.residual) return;
    if (count_ > 0) added_[0] = residual_[0];
    if (count_ > 1) added_[1] = residual_[1];
  }

  __device__ void add_constants(const Part* parts) {
    const float4 constants = sum_of<Shape::warps>([&](int warp) { return parts[warp].constants[pair_]; });
    weight_sums_ = {constants.x, constants.z};
    bias_ = bias_ + scaled({constants.y, constants.w});
  }

  __device__ void finish(const Part* parts) const {
    if (count_ <= 0) return;
    float2 sums = sum_of<Shape::warps>([&](int warp) { return parts[warp].products[row_][pair_]; });
    if constexpr (Normed) {
      const Statistics of_row = statistics<Shape>(a_, parts, row_);
      sums = {of_row.correct(sums.x, weight_sums_.x), of_row.correct(sums.y, weight_sums_.y)};
    }
    sums = scaled(sums) + bias_;
    if (Shape::turns && gap_ != 0) {
      T* out = reinterpret_cast<T*>(out_);
      out[0] = T(turn_.first(sums.x, sums.y)), out[gap_] = T(turn_.second(sums.x, sums.y));
      return;
    }
    float values[] = {sums.x, sums.y};
    if (a_.epilogue.activation != Activation::none) activate_all<DeviceMath>(a_.epilogue.activation, values);
    const float first = a_.gated ? values[0] * sums.y : values[0] + float(added_[0]);
    const auto store = [&]<class U>(U) {
      store_some(reinterpret_cast<U*>(out_), first, values[1] + float(added_[1]), count_);
    };
    a_.epilogue.widened ? store(float{}) : store(T{});
  }

 private:
  __device__ float2 scaled(float2 sums) const {
    return Shape::coded ? float2{sums.x * scales_.x, sums.y * scales_.y} : sums;
  }

  const Arguments<T>& a_;
  const int pair_ = threadIdx.x % Shape::pairs, row_ = threadIdx.x / Shape::pairs;
  int count_;    // Of the columns that it writes.
  int gap_ = 0;  // From the first column to the second, if they turn.
  Turn turn_;
  float2 bias_, weight_sums_, scales_;
  T added_[2] = {};
  const T* residual_;
  std::byte* out_;
};

/// One pack of the normalized rows. The blocks share them out, first to their last warps, which have least to do.
template <class T, class Shape>
class NormalizedPack {
 public:
  __device__ static int first_index() {
    return ((Shape::warps - 1 - threadIdx.x / warp_size) * gridDim.x + blockIdx.x) * warp_size +
           threadIdx.x % warp_size;
  }

  __device__ NormalizedPack(const Arguments<T>& a, int index) : a_(a), index_(index) {
    const int packs = a.depth / pack_size;
    row_ = index / packs, column_ = index % packs * pack_size;
    exists_ = a.norm.normalized && row_ < Shape::rows && row() < a.epilogue.rows;
    from_ = computed_now(a.x[row()] + column_);
  }

  __device__ void load() {
    x_ = load_pack(from_, exists_);
    scale_ = a_.norm.load_scale(column_, exists_), shift_ = a_.norm.load_shift(column_, exists_);
  }

  /// Writes it, and any further packs of this thread.
  __device__ void finish(const typename Shape::Part* parts) const {
    if (!exists_) return;
    write(parts);
    for (int index = index_ + gridDim.x * Shape::threads; index * pack_size < Shape::rows * a_.depth;
         index += gridDim.x * Shape::threads) {
      NormalizedPack next(a_, index);
      next.load();
      if (next.exists_) next.write(parts);
    }
  }

 private:
  __device__ int row() const { return blockIdx.y * Shape::rows + row_; }

  __device__ void write(const typename Shape::Part* parts) const {
    a_.norm.write(row(), column_, x_, statistics<Shape>(a_, parts, row_), scale_, shift_);
  }

  const Arguments<T>& a_;
  int index_, row_, column_;
  bool exists_;
  const T* from_;
  uint4 x_, scale_, shift_;
};

/// Lets the next kernel start, and waits if the weights are still being made. Returns where the warps hand in their
/// sums.
template <class Shape>
__device__ typename Shape::Part* begin_block(bool settled) {
  __shared__ typename Shape::Part parts[Shape::warps];
  release_next_kernel();
  if (!settled) await_inputs();
  return parts;
}

/// For weights that fit the registers: each block has one tile, and holds its whole depth.
template <class T, class Shape, bool Normed>
__global__ void __launch_bounds__(Shape::threads, Shape::forced_resident)
    multiply_held(const __grid_constant__ Arguments<T> a) {
#if WEFT_HAS_TENSOR_CORES
  auto* parts = begin_block<Shape>(a.settled);
  if (const int column = threadIdx.x * 64; Normed && column < a.depth) {
    if (a.norm.scale) prefetch(a.norm.scale.data + column);
    if (a.norm.shift) prefetch(a.norm.shift.data + column);
  }
  Warp<T, Shape, Normed> warp(a);
  a.loading_cycles ? warp.load_weights(blockIdx.x, 0, a.loading_cycles) : warp.load_weights(blockIdx.x, 0);
  Result<T, Shape, Normed> result(a, blockIdx.x);
  NormalizedPack<T, Shape> normalized(a, NormalizedPack<T, Shape>::first_index());
  warp.widen_codes();
  if constexpr (Normed) {
    warp.fold_norm(0);
    warp.hand_in_constants(parts);
    __syncthreads();
    result.add_constants(parts);
  }

  // A loop that never runs. Without it, the assembler moves some of the work above to behind the wait.
#pragma unroll 1
  for (int never = a.tiles; never < 0; ++never) __nanosleep(1);
  await_inputs();
  warp.load_rows(0);
  result.load_residual();
  if constexpr (Normed) normalized.load();
  warp.multiply();
  warp.hand_in(parts);
  __syncthreads();
  result.finish(parts);
  if constexpr (Normed) normalized.finish(parts);
#endif
}

/// For any weights. A block takes its tiles in turn, and each in chunks of the depth. It starts to load the next
/// weights as soon as their registers are free.
template <class T, class Shape, bool Normed>
__global__ void __launch_bounds__(Shape::threads, Shape::resident)
    multiply_streamed(const __grid_constant__ Arguments<T> a) {
#if WEFT_HAS_TENSOR_CORES
  auto* parts = begin_block<Shape>(a.settled);
  Warp<T, Shape, Normed> warp(a);
  warp.load_weights(blockIdx.x, 0);
  for (int tile = blockIdx.x; tile < a.tiles; tile += gridDim.x) {
    Result<T, Shape, Normed> result(a, tile);
    for (int start = 0; start < a.depth; start += Shape::depth) {
      if constexpr (Normed && !Shape::coded) warp.fold_norm(start);
      if (start == 0) {
        if (tile == blockIdx.x) await_inputs(), warp.load_rows(0);
        result.load_residual();
      }
      Shape::coded ? warp.widen_fold_and_multiply(start) : warp.multiply();
      const int next = start + Shape::depth < a.depth ? start + Shape::depth : 0;
      if constexpr (Shape::coded) {
        // Past the depth nothing is read. A branch here would keep the widened codes in their registers.
        const int from = next > 0 || tile + gridDim.x < a.tiles ? next : a.depth;
        warp.load_weights(next > 0 ? tile : tile + gridDim.x, from);
        if (a.depth > Shape::depth) warp.load_rows(from);
      } else if (next > 0 || tile + gridDim.x < a.tiles) {
        warp.load_weights(next > 0 ? tile : tile + gridDim.x, next);
        if (a.depth > Shape::depth) warp.load_rows(next);
      }
    }
    __syncthreads();
    if constexpr (Normed) warp.hand_in_constants(parts);
    warp.hand_in(parts);
    __syncthreads();
    if constexpr (Normed) result.add_constants(parts);
    result.finish(parts);
  }
  if constexpr (Normed) {
    NormalizedPack<T, Shape> normalized(a, NormalizedPack<T, Shape>::first_index());
    normalized.load();
    normalized.finish(parts);
  }
#endif
}

}  // namespace weft::cuda::few_rows
