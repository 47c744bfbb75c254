// Sums down the columns of a matrix, in two kernels and a fixed order. In the first, a block owns a warp's width of
// packs over one slice of the rows, and each of its warps every eighth row. The second adds up the slices.
#pragma once

#include "weft/memory/buffer.h"
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/reduce/slices.h"

namespace weft::cuda {

constexpr int column_warps = 8;

/// Adds up what the block's warps hold for each lane's `Size` columns, and calls `store(column, sum)` once for each,
/// counting from the first lane's first.
template <int Size, class Store>
__device__ void merge_warps(const float (&sums)[Size], const Store& store) {
  __shared__ float partial[column_warps][warp_size * Size];
  __syncthreads();
  WEFT_UNROLL
  for (int i = 0; i < Size; ++i) partial[threadIdx.y][threadIdx.x * Size + i] = sums[i];
  __syncthreads();
  if (const int column = threadIdx.y * warp_size + threadIdx.x; column < warp_size * Size) {
    float sum = 0;
    for (const auto& sums_of_warp : partial) sum += sums_of_warp[column];
    store(column, sum);
  }
}

/// `slices` is [Count, slice, width].
template <int Count, int Size, class Terms>
__global__ void __launch_bounds__(column_warps* warp_size)
    sum_slices(const Terms terms, int64_t rows, int width, float* slices) {
  begin_kernel();
  const int column = (blockIdx.x * warp_size + threadIdx.x) * Size;
  float sums[Count][Size] = {};
  if (column < width) {
#pragma unroll 4
    for (int64_t row = blockIdx.y * column_warps + threadIdx.y; row < rows; row += gridDim.y * column_warps)
      terms(rows - 1 - row, column, sums);  // The last rows are the likeliest to be in L2.
  }
  WEFT_UNROLL
  for (int n = 0; n < Count; ++n)
    merge_warps(sums[n], [&](int at, float sum) {
      if ((at += blockIdx.x * warp_size * Size) < width)
        slices[(n * gridDim.y + blockIdx.y) * int64_t{width} + at] = sum;
    });
}

/// One or two sums for each column, from one pass over the rows.
template <int Count>
class ColumnSums {
 public:
  ColumnSums(int64_t rows, int64_t width, const Context& context) : rows_(rows), width_(width) {
    constexpr int blocks_per_processor = 4, columns_per_block = 256, least_rows_per_slice = 4 * column_warps;
    slices_ = std::min(ceil_div(rows, least_rows_per_slice),
                       ceil_div(blocks_per_processor * context.gpu().processors, ceil_div(width, columns_per_block)));
  }

  size_t scratch_bytes() const { return round_up(Count * slices_ * width_ * sizeof(float), buffer_alignment); }

  /// `terms(row, column, sums)` adds to `sums[Count][P::size]`. `outs` points at `Count` vectors of one type.
  template <class P, class Terms>
  void launch(const Operands& operands, const Terms& terms, const TensorView* outs) const {
    auto* slices = reinterpret_cast<float*>(operands.scratch);
    const Extent threads(warp_size, column_warps);
    cuda::launch(operands.context, sum_slices<Count, P::size, Terms>,
                 {{ceil_div(width_, warp_size * P::size), slices_}, threads}, terms, rows_, width_, slices);
    Slices vectors[Count];
    for (int n = 0; n < Count; ++n) vectors[n] = {slices + n * slices_ * width_, slices_, outs[n]};
    add_slices(operands.context, outs->dtype, vectors);
  }

 private:
  int64_t rows_, width_, slices_;
};

}  // namespace weft::cuda
