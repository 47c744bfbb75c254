// Packing and pooling on the GPU.
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/sequence/op.h"

namespace weft {
namespace cuda {
namespace {

constexpr int packing_threads = 128, pooling_warps = 8;

/// A block owns one sequence, and sums the lengths before it for itself. One more block owns the spare rows.
__global__ void pack_sequences(const Packing packing) {
  await_inputs();
  const int sequence = blockIdx.x;
  long long before = 0;
  for (int earlier = threadIdx.x; earlier < sequence; earlier += blockDim.x) before += packing.length(earlier);
  before = block_reduce(before, Sum());

  const bool spare = sequence == packing.count;
  if (!spare && threadIdx.x == 0) packing.place(sequence, before);
  const int64_t end = spare ? packing.tokens : min(before + packing.length(sequence), 1LL * packing.tokens);
  for (int64_t row = before + threadIdx.x; row < end; row += blockDim.x)
    packing.positions[row] = spare ? 0 : row - before;
  __threadfence();
}

/// A block owns 32 columns of one sequence, and each warp every eighth row of them.
template <class T>
__global__ void pool_rows(Rows<T> x, const RowSpan* spans, Rows<T> out, int width, Pooling pooling) {
  __shared__ float partial[pooling_warps][warp_size];
  begin_kernel();
  const RowSpan span = spans[blockIdx.x];
  const int column = blockIdx.y * warp_size + threadIdx.x;
  const auto combine = [&](float a, float b) { return pooling != Pooling::max ? a + b : a > b || a != a ? a : b; };

  float value = pooling == Pooling::max && span.size() ? -INFINITY : 0;
  for (int row = span.begin + threadIdx.y; row < span.end && column < width; row += pooling_warps)
    value = combine(value, static_cast<float>(x[row][column]));
  partial[threadIdx.y][threadIdx.x] = value;
  __syncthreads();
  if (threadIdx.y > 0 || column >= width) return;
  for (int warp = 1; warp < pooling_warps; ++warp) value = combine(value, partial[warp][threadIdx.x]);
  out[blockIdx.x][column] = static_cast<T>(value * pooling_factor(pooling, span.size()));
}

}  // namespace
}  // namespace cuda

Kernel PackSequences::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const Packing packing(operands, length);
    cuda::launch(operands.context, cuda::pack_sequences, {packing.count + int64_t{1}, cuda::packing_threads}, packing);
  }};
}

Kernel Pool::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const TensorView& out = operands.outputs[0];
    const cuda::Grid grid{{out.rows(), ceil_div(out.width(), cuda::warp_size)}, {cuda::warp_size, cuda::pooling_warps}};
    cuda::visit_float(out.dtype, [&]<class T>(T) {
      cuda::launch(operands.context, cuda::pool_rows<T>, grid, operands.inputs[x],
                   static_cast<const RowSpan*>(operands.inputs[spans].data), out, out.width(), pooling);
    });
  }};
}

Kernel PoolGradient::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const TensorView& of_x = operands.outputs[0];
    operands.context.fill(of_x.data, std::byte{0}, of_x.bytes());
    cuda::visit_float(of_x.dtype, [&]<class T>(T) {
      cuda::launch_each(operands.context, operands.inputs[pooled].elements(), Unpooling<T>(operands, pooling));
    });
  }};
}

}  // namespace weft
