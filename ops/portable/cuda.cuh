// Portable steps on the GPU, a kernel each.
#pragma once

#include "weft/ops/portable/steps.h"

namespace weft::cuda {
namespace portable {

constexpr int warps = 4;
constexpr int side = 64, depth_step = 16;  // Of a block's part of a product.
constexpr int own_side = 4, threads_per_side = side / own_side, product_threads = threads_per_side * threads_per_side;

template <class Body>
__global__ void __launch_bounds__(warps* warp_size) each_warp(int64_t count, const Body body) {
  begin_kernel();
  const int64_t index = int64_t{blockIdx.x} * warps + threadIdx.x / warp_size;
  if (index < count) body(index);
}

using Panel = float[depth_step][side + own_side];

/// A thread's elements of a panel, whose `[k][i]` is `matrix(first + i, depth + k)` or else zero. They wait in
/// registers while the panel before is used. Neighbouring threads read neighbouring elements.
struct PanelShare {
  static constexpr int count = side * depth_step / product_threads;

  const Submatrix matrix;
  const int first;
  float values[count];

  __device__ int2 place(int part) const {
    const int index = part * product_threads + threadIdx.x;
    return matrix.is_transposed ? int2{index % side, index / side} : int2{index / depth_step, index % depth_step};
  }
  __device__ void load(int depth) {
    WEFT_UNROLL
    for (int part = 0; part < count; ++part) {
      const int row = first + place(part).x, column = depth + place(part).y;
      values[part] = row < matrix.rows && column < matrix.columns ? matrix(row, column) : 0;
    }
  }
  __device__ void store(Panel& panel) const {
    WEFT_UNROLL
    for (int part = 0; part < count; ++part) panel[place(part).y][place(part).x] = values[part];
  }
};

/// A block owns 64 x 64 elements of one product, and a thread 4 x 4 of those.
template <class Describe>
__global__ void __launch_bounds__(product_threads) multiply_blocks(const Describe describe) {
  __shared__ alignas(16) Panel lefts, rights;
  begin_kernel();
  const Product product = describe(blockIdx.x);
  const int top = blockIdx.y * side, first = blockIdx.z * side;
  if (top >= product.out.rows || first >= product.out.columns) return;
  const int row = threadIdx.x / threads_per_side * own_side, column = threadIdx.x % threads_per_side * own_side;

  float sums[own_side][own_side] = {};
  PanelShare left{product.left, top}, right{product.right.transposed(), first};
  left.load(0), right.load(0);
  for (int depth = 0; depth < product.left.columns; depth += depth_step) {
    left.store(lefts), right.store(rights);
    __syncthreads();
    left.load(depth + depth_step), right.load(depth + depth_step);
    WEFT_UNROLL
    for (int k = 0; k < depth_step; ++k) {
      WEFT_UNROLL
      for (int i = 0; i < own_side * own_side; ++i)
        sums[i / own_side][i % own_side] += lefts[k][row + i / own_side] * rights[k][column + i % own_side];
    }
    __syncthreads();
  }
  WEFT_UNROLL
  for (int i = 0; i < own_side * own_side; ++i) {
    const int r = top + row + i / own_side, c = first + column + i % own_side;
    if (r >= product.out.rows || c >= product.out.columns) continue;
    float& out = product.out(r, c);
    out = (product.adds ? out : 0) + product.factor * sums[i / own_side][i % own_side];
  }
}

}  // namespace portable

struct Steps {
  static constexpr bool on_gpu = true;

  const Context& context;

  template <class Body>
  void each(int64_t count, const Body& body) const {
    const int64_t blocks = ceil_div(count, portable::warps);
    launch(context, portable::each_warp<Body>, {blocks, portable::warps * warp_size}, count, body);
  }

  template <class Describe>
  void multiply(int64_t count, int rows, int columns, const Describe& product) const {
    const Extent blocks(count, ceil_div(rows, portable::side), ceil_div(columns, portable::side));
    launch(context, portable::multiply_blocks<Describe>, {blocks, portable::product_threads}, product);
  }
};

}  // namespace weft::cuda
