// Matrix products on the CPU. A task owns some rows of one strip's features, takes the depth a block at a time, and
// finishes its results while they are in cache. No result depends on the number of rows or of threads.
#include <algorithm>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/matmul/kernels.h"
#include "weft/ops/matmul/packed.h"

namespace weft {
namespace {

using cpu::CodedRun;
using cpu::ProductBlock;
using cpu::ProductKernels;
using cpu::Strided;
using cpu::strip_width;

/// Of a strip. This block and the next, which is being fetched, share the L2 cache with the rows of `x`.
constexpr int64_t block_bytes = 96 << 10;
constexpr int64_t float_depth = block_bytes / strip_width / sizeof(float);
/// A band of rows meets every strip before the next band starts. It is taller where each task packs its own strip.
constexpr int64_t band_height = 192, unpacked_band_height = 512;

/// Where a block lies.
struct Place {
  int64_t row, strip, step;
};

/// Calls `multiply(block, place)` for each block, with all but the strip filled in, and applies the activation.
template <class Multiply>
void for_each_block(const Operands& operands, Activation activation, int64_t tallest, int64_t deepest,
                    const Multiply& multiply) {
  const Rows<float> bias = operands.inputs[Matmul::bias], residual = operands.inputs[Matmul::residual],
                    out = operands.outputs[0];
  const int64_t rows = operands.outputs[0].rows(), columns = operands.outputs[0].width();
  const int64_t depth = operands.inputs[Matmul::x].width(), strips = ceil_div(columns, strip_width);
  const Elementwise::Formula epilogue{activation, 1, residual ? Combine::add : Combine::none};
  ThreadPool& pool = operands.context.pool();

  if (rows == 0 || columns == 0) return;

  // A band is cut into slices until each thread has a few tasks, or the slices are a few tiles high.
  const int64_t bands = ceil_div(rows, tallest);
  const int64_t slices = std::clamp<int64_t>(rows / bands / (4 * cpu::tile_height), 1,
                                             ceil_div(pool.size() == 1 ? 1 : 3 * pool.size(), bands * strips));
  pool.for_each(bands * strips * slices, [&](int64_t task) {
    const int64_t strip = task / slices % strips, slice = task / slices / strips * slices + task % slices;
    const int64_t row = rows * slice / (bands * slices), end_row = rows * (slice + 1) / (bands * slices);
    const int64_t column = strip * strip_width;
    ProductBlock block{.rows = end_row - row,
                       .columns = std::min(strip_width, columns - column),
                       .out = out[row] + column,
                       .out_stride = out.stride,
                       .bias = bias ? bias.data + column : nullptr};
    if (residual && activation == Activation::none)
      block.addend = residual[row] + column, block.addend_stride = residual.stride;
    for (int64_t step = 0; step < depth; step += deepest) {
      block.depth = std::min(deepest, depth - step);
      multiply(block, Place{row, strip, step});
      block.bias = nullptr, block.addend = block.out, block.addend_stride = out.stride;
    }
    for (int64_t i = row; i < end_row && activation != Activation::none; ++i)
      cpu::apply(epilogue, out[i] + column, residual ? residual[i] + column : nullptr, out[i] + column, block.columns);
  });
}

Strided strided(const TensorView& view) {
  if (is_column_major(view)) return {view.data, 1, view.strides[1], view.dtype};
  return {view.data, view.row_stride().value_or(0), 1, view.dtype};
}

/// Calls `body` with Eigen's view of a matrix in either order.
template <class Body>
void with_matrix(const Strided& matrix, int64_t rows, int64_t columns, const Body& body) {
  auto* data = static_cast<float*>(const_cast<void*>(matrix.data));
  if (matrix.column_step == 1) return body(cpu::matrix(data, rows, columns, matrix.row_step));
  body(cpu::matrix(data, columns, rows, matrix.column_step).transpose());
}

/// The general kernel. Its blocks are small enough that Eigen packs them on the stack.
void multiply_with_eigen(const Operands& operands, Activation activation) {
  constexpr int64_t tallest = 128, deepest = 128;
  const Strided x = strided(operands.inputs[Matmul::x]), weight = strided(operands.inputs[Matmul::weight]);
  for_each_block(operands, activation, tallest, deepest, [&](const ProductBlock& block, Place at) {
    auto out = cpu::matrix(block.out, block.rows, block.columns, block.out_stride);
    if (block.addend)
      out = cpu::matrix(const_cast<float*>(block.addend), block.rows, block.columns, block.addend_stride);
    else
      out.setZero();
    if (block.bias) out.rowwise() += Eigen::RowVectorXf::Map(block.bias, block.columns);
    with_matrix(x.from(at.row, at.step), block.rows, block.depth, [&](const auto& left) {
      with_matrix(weight.from(at.strip * strip_width, at.step), block.columns, block.depth,
                  [&](const auto& right) { out.noalias() += left * right.transpose(); });
    });
  });
}

/// The scratch starts with a block for each thread.
float* block_of_thread(const Operands& operands) {
  return reinterpret_cast<float*>(operands.scratch + operands.context.pool().current_thread() * block_bytes);
}

/// For a weight that changes. A column-major `x`, as in a weight's gradient, is copied to rows behind the blocks.
void pack_and_multiply(const Operands& operands, Activation activation) {
  const auto& kernels = dispatched<ProductKernels>();
  ThreadPool& pool = operands.context.pool();
  const TensorView& given = operands.inputs[Matmul::x];
  const Strided right = strided(operands.inputs[Matmul::weight]).transposed();
  Strided x = strided(given);
  if (is_column_major(given)) {
    auto* rows = reinterpret_cast<float*>(operands.scratch + pool.size() * block_bytes);
    const int64_t depth = given.width();
    pool.for_ranges(given.rows(), strip_width, [&](int64_t begin, int64_t end) {
      kernels.copy(x.from(begin, 0), end - begin, depth, rows + begin * depth, depth);
    });
    x = {rows, depth};
  }
  for_each_block(operands, activation, unpacked_band_height, float_depth, [&](ProductBlock& block, Place at) {
    float* strip = block_of_thread(operands);
    kernels.pack(right.from(at.step, at.strip * strip_width), block.depth, block.columns, f32, strip);
    block.strip = strip;
    kernels.multiply(block, x.from(at.row, at.step), f32);
  });
}

/// Points a block at its part of a packed weight, and at what follows that.
void find_strip(const TensorView& packed, DType stored, Place at, ProductBlock& block) {
  const auto* data = static_cast<const std::byte*>(packed.data);
  const int64_t step_bytes = strip_width * size_of(stored), bytes = block.depth * step_bytes;
  const int64_t offset = at.strip * packed.shape[1] + at.step * step_bytes;
  block.strip = data + offset;
  block.upcoming =
      std::span(data + offset + bytes, std::min(bytes, packed.shape[0] * packed.shape[1] - offset - bytes));
}

void multiply_packed(const Operands& operands, const PackedMatmul& op) {
  const auto& kernels = dispatched<ProductKernels>();
  const Strided x = strided(operands.inputs[Matmul::x]);
  for_each_block(operands, op.matmul.activation, band_height, float_depth, [&](ProductBlock& block, Place at) {
    find_strip(operands.inputs[Matmul::weight], op.stored, at, block);
    kernels.multiply(block, x.from(at.row, at.step), op.stored);
  });
}

int64_t runs_in_row(const TensorView& x) { return ceil_div(x.width(), CodedRun::length); }

/// The scratch takes the codes of `x`.
void multiply_codes(const Operands& operands, Activation activation) {
  const auto& kernels = dispatched<ProductKernels>();
  const TensorView &x = operands.inputs[Matmul::x], &packed = operands.inputs[Matmul::weight];
  const Rows<float> values = x;
  const int64_t depth = x.width(), runs = runs_in_row(x);
  auto* codes = reinterpret_cast<CodedRun*>(operands.scratch);
  operands.context.pool().for_ranges(x.rows(), cpu::rows_per_task(depth), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) kernels.code_row(values[row], depth, codes + row * runs);
  });
  for_each_block(operands, activation, band_height, block_bytes / strip_width, [&](ProductBlock& block, Place at) {
    find_strip(packed, DType::i8, at, block);
    const auto* scales = static_cast<const std::byte*>(block.strip) + (depth - at.step) * strip_width;
    kernels.multiply_codes(block, codes + at.row * runs + at.step / CodedRun::length, runs,
                           reinterpret_cast<const float*>(scales));
  });
}

}  // namespace

void cpu::add_product(const Strided& left, const Strided& right, int64_t rows, int64_t columns, int64_t depth,
                      float* out, int64_t stride, float factor) {
  constexpr int64_t deepest = 64;
  const auto& kernels = dispatched<ProductKernels>();
  alignas(64) float strip[deepest * strip_width];
  for (int64_t column = 0; column < columns; column += strip_width)
    for (int64_t step = 0; step < depth; step += deepest) {
      const ProductBlock block{.rows = rows,
                               .columns = std::min(strip_width, columns - column),
                               .depth = std::min(deepest, depth - step),
                               .strip = strip,
                               .out = out + column,
                               .out_stride = stride,
                               .addend = out + column,
                               .addend_stride = stride};
      kernels.pack(right.from(step, column), block.depth, block.columns, f32, strip);
      if (factor != 1) apply({.factor = factor}, strip, nullptr, strip, block.depth * strip_width);
      kernels.multiply(block, left.from(0, step), f32);
    }
}

Kernel Matmul::bind_cpu(const Operands& bound) const {
  if (bound.context.options().general_kernels)
    return cpu::widened(bound, [this](const Operands& operands) { multiply_with_eigen(operands, activation); });
  const size_t copy_bytes = is_column_major(bound.inputs[x]) ? bound.inputs[x].elements() * sizeof(float) : 0;
  return cpu::widened(
      bound, [this](const Operands& operands) { pack_and_multiply(operands, activation); },
      bound.context.pool().size() * block_bytes + copy_bytes);
}

Kernel PackWeight::bind(const Operands&) const {
  return {[this](const Operands& operands) {
    const TensorView& packed = operands.outputs[0];
    const Strided weight = source ? strided(source->values) : strided(operands.inputs[0]);
    const Strided right = transposed ? weight : weight.transposed();
    operands.context.pool().for_ranges(features, strip_width, [&](int64_t begin, int64_t end) {
      void* strip = static_cast<std::byte*>(packed.data) + begin / strip_width * packed.shape[1];
      dispatched<ProductKernels>().pack(right.from(0, begin), depth, end - begin, stored, strip);
    });
  }};
}

Kernel PackedMatmul::bind(const Operands& bound) const {
  if (stored != DType::i8)
    return cpu::widened(bound, [this](const Operands& operands) { multiply_packed(operands, *this); });
  const TensorView& x = bound.inputs[Matmul::x];
  return cpu::widened(
      bound, [this](const Operands& operands) { multiply_codes(operands, matmul.activation); },
      x.rows() * runs_in_row(x) * sizeof(CodedRun));
}

}  // namespace weft
