// What portable steps leave to the CPU's vector kernels.
#include "weft/ops/portable/cpu.h"

#include "weft/ops/cpu/kernels.h"
#include "weft/ops/matmul/kernels.h"

namespace weft {

void cpu::compute(const Product& product) {
  constexpr int side = 256;  // Of the parts, which stay in the cache.
  const auto& [out, left, right, factor, adds] = product;
  const auto part = [](const Submatrix& matrix, int row, int column) {
    const Strided stored{&matrix(row, column), matrix.stride};
    return matrix.is_transposed ? stored.transposed() : stored;
  };
  const auto size_from = [](int first, int end) { return std::min(+side, end - first); };
  for (int row = 0; !adds && row < out.rows; ++row) std::fill_n(&out(row, 0), out.columns, 0.f);
  for (int row = 0; row < out.rows; row += side)
    for (int column = 0; column < out.columns; column += side)
      for (int depth = 0; depth < left.columns; depth += side)
        add_product(part(left, row, depth), part(right, depth, column), size_from(row, out.rows),
                    size_from(column, out.columns), size_from(depth, left.columns), &out(row, column), out.stride,
                    factor);
}

void team::on_cpu::softmax(float* scores, int count) {
  if (count == 0) return;
  const auto& kernels = dispatched<cpu::RowKernels>();
  const float mass = kernels.exponentiate(scores, kernels.largest(scores, count), scores, count);
  kernels.apply({.factor = 1 / mass}, scores, nullptr, scores, count);
}

void team::on_cpu::dots(const float* vector, int width, const void* const* rows, int count, float* products) {
  dispatched<cpu::RowKernels>().dots(vector, rows, f32, count, width, products);
}

void team::on_cpu::add_weighted(float* to, int width, const float* weights, const void* const* rows, int count) {
  dispatched<cpu::RowKernels>().blend(weights, rows, f32, count, width, 1, to);
}

}  // namespace weft
