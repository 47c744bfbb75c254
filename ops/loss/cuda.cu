// The losses of rows of logits on the GPU. A block owns a row and goes through it twice, the second time to write the
// gradient. So it holds as much of the row in shared memory as leaves room for one more block.
#include "weft/ops/cuda/optional_packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/loss/op.h"

namespace weft {
namespace cuda {
namespace {

constexpr int most_threads = 512, packs_per_thread = 4;

/// This thread's packs of a row, of which the first `held_count` are in shared memory.
template <class P, class T = typename P::Element>
class StagedRow {
 public:
  __device__ StagedRow(const T* row, int width, P* held, int held_count)
      : row_(row), width_(width), held_(held), held_count_(held_count) {
#if WEFT_HAS_TENSOR_CORES
    constexpr bool is_async = sizeof(P) == pack_bytes;
#else
    constexpr bool is_async = false;
#endif
    for (int i = threadIdx.x; i < held_count; i += blockDim.x) {
      if constexpr (is_async) {
        copy_async(held + i, row + i * P::size, true);
      } else {
        held[i] = P::load(row + i * P::size);
      }
    }
    if constexpr (is_async) commit_copies(), await_copies<0>();
  }

  /// An element of one of this thread's packs.
  __device__ T operator[](int column) const {
    return column < held_count_ * P::size ? reinterpret_cast<const T*>(held_)[column] : row_[column];
  }

  /// Calls `body(column, pack)` for each in rising order, and then for its element beyond the last whole one.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    const int packs = width_ / P::size, step = blockDim.x;
    int first = threadIdx.x;
#pragma unroll 2
    for (; first < held_count_; first += step) body(first * P::size, P::load(held_[first].elements));
    for (; first < packs; first += packs_per_thread * step) {
      P loaded[packs_per_thread];
      WEFT_UNROLL
      for (int i = 0; i < packs_per_thread; ++i)
        loaded[i] = load_if<P>(first + i * step < packs, row_ + (first + i * step) * P::size);
      WEFT_UNROLL
      for (int i = 0; i < packs_per_thread; ++i)
        if (first + i * step < packs) body((first + i * step) * P::size, loaded[i]);
    }
    if (const int column = packs * P::size + threadIdx.x; column < width_)
      body(column, Pack<T, 1>::load(row_ + column));
  }

 private:
  const T* row_;
  int width_;
  P* held_;
  int held_count_;
};

template <class P, class T = typename P::Element>
__global__ void __launch_bounds__(most_threads, 2) find_losses(const LossRows<T> a, int held_count) {
  extern __shared__ uint4 held[];
  begin_kernel();
  const int64_t row = gridDim.x - 1 - blockIdx.x;  // The last rows are the likeliest to be in L2.
  const float labelled = a.logit_of_label(row), weight = a.weights[row];
  const int label = a.labels[row];
  const StagedRow<P> staged(a.logits[row], a.classes, reinterpret_cast<P*>(held), held_count);
  const auto exp = [](float x) { return DeviceMath::exp2(log2_e * x); };

  float own_peak = -3e38f, mass = 0, sum = 0;
  int best_pack = 0;  // The first of this thread's that holds its peak.
  staged.for_each([&](int column, const auto& logits) {
    float highest = own_peak;
    WEFT_UNROLL
    for (int i = 0; i < logits.size; ++i) highest = fmaxf(highest, logits[i]), sum += logits[i];
    if (highest > own_peak) mass *= exp(own_peak - highest), own_peak = highest, best_pack = column;
    WEFT_UNROLL
    for (int i = 0; i < logits.size; ++i) mass += exp(logits[i] - own_peak);
  });
  const float peak = block_reduce(own_peak, Max(), -INFINITY);
  int best = own_peak == peak ? best_pack : a.classes - 1;
  while (best < a.classes - 1 && static_cast<float>(staged[best]) != peak) ++best;
  best = -block_reduce(-best, Max(), -a.classes);
  mass = block_reduce(mass * exp(own_peak - peak), Sum());
  sum = block_reduce(sum, Sum());
  if (threadIdx.x == 0) a.finish(row, peak + logf(mass), labelled, sum, best);
  if (!a.gradient) return;

  __syncthreads();  // All have read the logits that are about to be overwritten.
  const float share = weight / mass;
  const auto gradient = [&](float logit, bool is_label) {
    return share * exp(logit - peak) - weight * a.target(is_label);
  };
  staged.for_each([&](int column, const auto& logits) {
    logits.of([&](int i) { return gradient(logits[i], false); }).store(a.gradient[row] + column);
  });
  __syncthreads();
  if (threadIdx.x == 0 && 0 <= label && label < a.classes)
    a.gradient[row][label] = static_cast<T>(gradient(labelled, true));
}

}  // namespace
}  // namespace cuda

Kernel RowLosses::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const TensorView& logits = operands.inputs[Loss::x];
    const bool wide = cuda::rows_aligned(logits) &&
                      (operands.outputs.size() <= Loss::of_x || cuda::rows_aligned(operands.outputs[Loss::of_x]));
    cuda::visit_pack(logits.dtype, wide, [&]<class P>(P) {
      const int64_t threads = round_up(ceil_div(logits.width(), P::size * cuda::packs_per_thread), cuda::warp_size);
      constexpr size_t overhead_bytes = 2 << 10;
      const size_t room =
          operands.outputs.size() > Loss::of_x ? operands.context.gpu().shared_bytes / 2 - overhead_bytes : 0;
      const int held = std::min<int64_t>(logits.width() / P::size, room / sizeof(P));
      cuda::launch(operands.context, cuda::find_losses<P>,
                   {logits.rows(), std::min<int64_t>(threads, cuda::most_threads), held * sizeof(P)},
                   LossRows<typename P::Element>(operands, smoothing), held);
    });
  }};
}

}  // namespace weft
