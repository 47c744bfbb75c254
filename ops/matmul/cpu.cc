// Matrix products on the CPU. Both operands are read along their rows as they lie, so nothing is packed or allocated,
// and one row runs at the speed of memory. A task owns a block of the result, and finishes it while it is in cache.
#include <algorithm>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/matmul/op.h"

namespace weft {
namespace {

using cpu::Lanes;

constexpr int lanes = Lanes::SizeAtCompileTime;
// 12 sums, 3 weights and an input fill the 16 vector registers.
constexpr int tile_rows = 4, tile_columns = 3;
// A tile's weights stay in L1 and a block's inputs in L2.
constexpr int64_t block_rows = 64, block_columns = 96, block_depth = 1024;
constexpr int64_t packed_rows = 128, packed_depth = 256;

struct Product {
  Rows<float> x, weight, out;
  int64_t first_depth, end_depth;

  /// Adds to a tile of `out` the products over this range of the depth.
  template <int Height, int Width>
  [[gnu::flatten]] void add_tile(int64_t row, int64_t column) const {
    Lanes sums[Height * Width];
#pragma GCC unroll 12
    for (Lanes& sum : sums) sum.setZero();
    int64_t k = first_depth;
    for (; k + lanes <= end_depth; k += lanes) {
#pragma GCC unroll 12
      for (int i = 0; i < Height * Width; ++i)
        sums[i] += Lanes::Map(x[row + i / Width] + k) * Lanes::Map(weight[column + i % Width] + k);
    }
#pragma GCC unroll 12
    for (int i = 0; i < Height * Width; ++i) out[row + i / Width][column + i % Width] += sums[i].sum();
    for (; k < end_depth; ++k)
      for (int i = 0; i < Height * Width; ++i)
        out[row + i / Width][column + i % Width] += x[row + i / Width][k] * weight[column + i % Width][k];
  }

  template <int Width>
  void add_columns(int64_t row, int64_t end_row, int64_t column) const {
    for (; row + tile_rows <= end_row; row += tile_rows) add_tile<tile_rows, Width>(row, column);
    for (; row < end_row; ++row) add_tile<1, Width>(row, column);
  }

  void add_block(int64_t row, int64_t end_row, int64_t column, int64_t end_column) const {
    for (; column + tile_columns <= end_column; column += tile_columns) add_columns<tile_columns>(row, end_row, column);
    for (; column < end_column; ++column) add_columns<1>(row, end_row, column);
  }
};

/// The rows from `first` of a matrix in either order, over a range of the depth.
template <class Body>
void with_block(const TensorView& view, int64_t first, int64_t count, int64_t k, int64_t depth, const Body& body) {
  auto* data = static_cast<float*>(view.data);
  if (is_column_major(view))
    return body(cpu::matrix(data + k * view.strides[1] + first, depth, count, view.strides[1]).transpose());
  const Rows<float> rows = view;
  body(cpu::matrix(rows[first] + k, count, depth, rows.stride));
}

/// The products of a backward pass have a column-major operand. Eigen packs those, in blocks that fit its stack.
void add_packed_product(const TensorView& x, const TensorView& weight, int64_t row, int64_t column, cpu::Matrix out) {
  for (int64_t k = 0; k < x.width(); k += packed_depth) {
    const int64_t depth = std::min(packed_depth, x.width() - k);
    with_block(x, row, out.rows(), k, depth, [&](const auto& left) {
      with_block(weight, column, out.cols(), k, depth,
                 [&](const auto& right) { out.noalias() += left * right.transpose(); });
    });
  }
}

void multiply(const Operands& operands, Activation activation) {
  const TensorView &x = operands.inputs[Matmul::x], &weight = operands.inputs[Matmul::weight];
  const Rows<float> bias = operands.inputs[Matmul::bias], residual = operands.inputs[Matmul::residual],
                    out = operands.outputs[0];
  const int64_t rows = x.rows(), depth = x.width(), columns = operands.outputs[0].width();
  const bool packs = is_column_major(x) || is_column_major(weight),
             starts_from_residual = residual && activation == Activation::none;
  const int64_t height = packs ? packed_rows : block_rows, across = ceil_div(columns, block_columns);
  const int64_t depth_step = rows <= tile_rows ? depth : block_depth;
  const Elementwise::Formula epilogue{activation, 1, residual ? Combine::add : Combine::none};

  operands.context.pool().for_each(ceil_div(rows, height) * across, [&](int64_t block) {
    const int64_t first_row = block / across * height, end_row = std::min(first_row + height, rows);
    const int64_t column = block % across * block_columns, width = std::min(block_columns, columns - column);
    for (int64_t row = first_row; row < end_row; ++row) {
      auto sums = cpu::array(out[row] + column, width);
      starts_from_residual ? sums = cpu::array(residual[row] + column, width) : sums.setZero();
      if (bias) sums += cpu::array(bias.data + column, width);
    }
    if (packs) {
      add_packed_product(x, weight, first_row, column,
                         cpu::matrix(out[first_row] + column, end_row - first_row, width, out.stride));
    } else {
      for (int64_t k = 0; k < depth; k += depth_step)
        Product{x, weight, out, k, std::min(k + depth_step, depth)}.add_block(first_row, end_row, column,
                                                                              column + width);
    }
    for (int64_t row = first_row; row < end_row && activation != Activation::none; ++row)
      cpu::apply(epilogue, out[row] + column, residual ? residual[row] + column : nullptr, out[row] + column, width);
  });
}

}  // namespace

Kernel Matmul::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) { multiply(operands, activation); });
}

}  // namespace weft
