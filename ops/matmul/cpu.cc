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

void multiply(const Operands& operands, Activation activation) {
  const auto& in = operands.inputs;
  const Rows<float> x = in[Matmul::x], weight = in[Matmul::weight], bias = in[Matmul::bias],
                    residual = in[Matmul::residual], out = operands.outputs[0];
  const int64_t rows = in[Matmul::x].rows(), depth = in[Matmul::x].width(), columns = operands.outputs[0].width();
  const int64_t across = ceil_div(columns, block_columns);
  const int64_t depth_step = rows <= tile_rows ? depth : block_depth;
  const Elementwise::Formula epilogue{activation, 1, residual ? Combine::add : Combine::none};

  operands.context.pool().for_each(ceil_div(rows, block_rows) * across, [&](int64_t block) {
    const int64_t first_row = block / across * block_rows, end_row = std::min(first_row + block_rows, rows);
    const int64_t column = block % across * block_columns, width = std::min(block_columns, columns - column);
    for (int64_t row = first_row; row < end_row; ++row)
      bias ? std::copy_n(bias.data + column, width, out[row] + column) : std::fill_n(out[row] + column, width, 0.f);
    for (int64_t k = 0; k < depth; k += depth_step)
      Product{x, weight, out, k, std::min(k + depth_step, depth)}.add_block(first_row, end_row, column, column + width);
    for (int64_t row = first_row; row < end_row; ++row)
      cpu::apply(epilogue, out[row] + column, residual ? residual[row] + column : nullptr, out[row] + column, width);
  });
}

}  // namespace

Kernel Matmul::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) { multiply(operands, activation); });
}

}  // namespace weft
