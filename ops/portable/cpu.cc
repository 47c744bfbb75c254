// The products of portable steps, on Eigen.
#include "weft/ops/portable/cpu.h"

#include "weft/ops/cpu/arrays.h"

namespace weft::cpu {

void compute(const Product& product) {
  static constexpr int side = 128;  // Small enough that Eigen keeps the blocks that it packs on the stack.
  const auto& [out, left, right, factor, adds] = product;
  // As it is stored.
  const auto part = [](const Block& block, int row, int column) {
    const int rows = std::min(side, block.rows - row), columns = std::min(side, block.columns - column);
    return block.is_transposed ? matrix(&block(row, column), columns, rows, block.stride)
                               : matrix(&block(row, column), rows, columns, block.stride);
  };
  for (int row = 0; row < out.rows; row += side)
    for (int column = 0; column < out.columns; column += side) {
      Matrix sums = part(out, row, column);
      if (!adds) sums.setZero();
      for (int depth = 0; depth < left.columns; depth += side) {
        const Matrix a = part(left, row, depth), b = part(right, depth, column);
        if (left.is_transposed)
          sums.noalias() += factor * a.transpose() * b;
        else if (right.is_transposed)
          sums.noalias() += factor * a * b.transpose();
        else
          sums.noalias() += factor * a * b;
      }
    }
}

}  // namespace weft::cpu
