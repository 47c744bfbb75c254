// The softmax on the GPU. A block owns a row.
#include "weft/ops/softmax/log_sum_exp.cuh"
#include "weft/ops/softmax/op.h"

namespace weft {
namespace {

constexpr int most_threads = 1024;

__global__ void __launch_bounds__(most_threads) softmax_rows(SoftmaxRows rows) {
  cuda::begin_kernel();
  rows.write(blockIdx.x, cuda::block_log_sum_exp(rows.logits[blockIdx.x], rows.width), threadIdx.x, blockDim.x);
}

}  // namespace

Kernel Softmax::bind_cuda(const Operands& bound) const {
  constexpr int logits_per_thread = 16;
  const TensorView& input = bound.inputs[logits];
  const int64_t threads =
      std::min<int64_t>(most_threads, round_up(ceil_div(input.width(), logits_per_thread), cuda::warp_size));
  const cuda::Grid grid{input.rows(), threads};
  return {[this, grid](const Operands& o) { cuda::launch(o.context, softmax_rows, grid, SoftmaxRows(o, logarithm)); }};
}

}  // namespace weft
