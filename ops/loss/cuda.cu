// The losses of rows of logits on the GPU. A block owns a row, and reads it twice: the second time from L2, to write
// the gradient.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/loss/op.h"

namespace weft {
namespace cuda {
namespace {

constexpr int most_threads = 512, packs_per_thread = 4;

/// Calls `body(column, pack)` for this thread's packs of a row, and then for its elements beyond the last whole one.
template <class P, class T, class Body>
__device__ void for_each_pack(const T* row, int width, const Body& body) {
  const int packs = width / P::size, step = blockDim.x;
  for (int first = threadIdx.x; first < packs; first += packs_per_thread * step) {
    P loaded[packs_per_thread];
    WEFT_UNROLL
    for (int i = 0; i < packs_per_thread; ++i)
      if (first + i * step < packs) loaded[i] = P::load(row + (first + i * step) * P::size);
    WEFT_UNROLL
    for (int i = 0; i < packs_per_thread; ++i)
      if (first + i * step < packs) body((first + i * step) * P::size, loaded[i]);
  }
  if (const int column = packs * P::size + threadIdx.x; column < width) body(column, Pack<T, 1>::load(row + column));
}

template <class P, class T = typename P::Element>
__global__ void __launch_bounds__(most_threads, 2) find_losses(const LossRows<T> a) {
  begin_kernel();
  const int64_t row = blockIdx.x;
  const float labelled = a.logit_of_label(row), weight = a.weights[row];
  const int label = a.labels[row];

  float own_peak = -3e38f, mass = 0, sum = 0;
  int best_pack = 0;  // The first of this thread's that holds its peak.
  for_each_pack<P>(a.logits[row], a.classes, [&](int column, const auto& logits) {
    float highest = own_peak;
    WEFT_UNROLL
    for (int i = 0; i < logits.size; ++i) highest = fmaxf(highest, logits[i]), sum += logits[i];
    if (highest > own_peak) mass *= __expf(own_peak - highest), own_peak = highest, best_pack = column;
    WEFT_UNROLL
    for (int i = 0; i < logits.size; ++i) mass += __expf(logits[i] - own_peak);
  });
  const float peak = block_reduce(own_peak, Max(), -INFINITY);
  int best = own_peak == peak ? best_pack : a.classes - 1;
  while (best < a.classes - 1 && static_cast<float>(a.logits[row][best]) != peak) ++best;
  best = -block_reduce(-best, Max(), -a.classes);
  mass = block_reduce(mass * __expf(own_peak - peak), Sum());
  sum = block_reduce(sum, Sum());
  if (threadIdx.x == 0) a.finish(row, peak + logf(mass), labelled, sum, best);
  if (!a.gradient) return;

  __syncthreads();  // All have read the logits that are about to be overwritten.
  const float share = weight / mass, of_others = weight * a.target(false), of_label = weight * a.target(true);
  for_each_pack<P>(a.logits[row], a.classes, [&](int column, const auto& logits) {
    logits.of([&](int i) { return share * __expf(logits[i] - peak) - (column + i == label ? of_label : of_others); })
        .store(a.gradient[row] + column);
  });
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
      cuda::launch(operands.context, cuda::find_losses<P>,
                   {dim3(logits.rows()), dim3(std::min<int64_t>(threads, cuda::most_threads))},
                   LossRows<typename P::Element>(operands, smoothing));
    });
  }};
}

}  // namespace weft
