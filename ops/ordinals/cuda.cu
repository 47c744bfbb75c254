// Ordinals on the GPU.
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/ordinals/op.h"

namespace weft {
namespace cuda {
namespace {

constexpr int counting_warps = 8;

/// A warp owns one token, and counts back from it to the start of its sequence.
__global__ void count_tokens(const int32_t* ids, const int32_t* positions, int32_t* out, int rows, int32_t skipped) {
  begin_kernel();
  const int row = blockIdx.x * counting_warps + threadIdx.y;
  if (row >= rows) return;
  const int earlier = min(positions[row], row);
  int count = 0;
  for (int back = threadIdx.x; back <= earlier; back += warp_size) count += ids[row - back] != skipped;
  count = warp_reduce(count, Sum());
  if (threadIdx.x == 0) out[row] = ids[row] == skipped ? 0 : count;
}

}  // namespace
}  // namespace cuda

Kernel Ordinals::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const int rows = operands.outputs[0].elements();
    const cuda::Grid grid{ceil_div(rows, cuda::counting_warps), {cuda::warp_size, cuda::counting_warps}};
    cuda::launch(operands.context, cuda::count_tokens, grid, static_cast<const int32_t*>(operands.inputs[ids].data),
                 static_cast<const int32_t*>(operands.inputs[positions].data),
                 static_cast<int32_t*>(operands.outputs[0].data), rows, skipped);
  }};
}

}  // namespace weft
