// The ops that lay sequences out and pool them.
#pragma once

#include <cmath>

#include "weft/ops/device_op.h"
#include "weft/ops/rows.h"
#include "weft/ops/sequence/sequence.h"

namespace weft {

/// One row of `Sequences::spans`.
struct RowSpan {
  int32_t begin, end;

  WEFT_HOST_DEVICE int32_t size() const { return end - begin; }
};

/// Its outputs are the fields of `Sequences`. Spare sequences are empty and lie behind the others, so spans never fall.
struct PackSequences : DeviceOp<PackSequences> {
  enum Output { spans, first, last, positions };

  PackSequences(Dim count, Dim tokens, int32_t length)
      : count(std::move(count)), tokens(std::move(tokens)), length(length) {}

  std::string name() const override { return length ? "pack(" + std::to_string(length) + ")" : "pack"; }
  std::vector<Type> infer(std::span<const Variable>) const override {
    return {{i32, {count, 2}}, {i32, {count}}, {i32, {count}}, {i32, {tokens}}};
  }
  bool settles() const override { return true; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Dim count, tokens;
  int32_t length;  ///< Of every sequence, if there is no input of lengths.
};

/// The operands of PackSequences, and its rule for one sequence.
struct Packing {
  const int32_t* lengths;
  RowSpan* spans;
  int32_t *first, *last, *positions;
  int32_t even_length, count, tokens;

  Packing(const Operands& operands, int32_t even_length);

  WEFT_HOST_DEVICE int64_t length(int sequence) const {
    return !lengths ? even_length : lengths[sequence] > 0 ? lengths[sequence] : 0;
  }

  /// Records a sequence that comes after `before` tokens.
  WEFT_HOST_DEVICE void place(int sequence, int64_t before) const {
    const int64_t after = before + length(sequence);
    const RowSpan span{static_cast<int32_t>(before < tokens ? before : tokens),
                       static_cast<int32_t>(after < tokens ? after : tokens)};
    spans[sequence] = span;
    first[sequence] = span.size() ? span.begin : 0;
    last[sequence] = span.size() ? span.end - 1 : 0;
  }
};

/// Reduces the rows of each sequence. An empty one gives zeros.
struct Pool : DeviceOp<Pool> {
  enum Input { x, spans };

  explicit Pool(Pooling pooling) : pooling(pooling) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{inputs[x].dtype(), {inputs[spans].shape()[0], inputs[x].width()}}};
  }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int input) const override { return input == x ? Layout::repeated_rows : Layout::contiguous; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Pooling pooling;
};

/// What a sequence's sum or maximum is multiplied by.
WEFT_HOST_DEVICE inline float pooling_factor(Pooling pooling, int32_t length) {
  return pooling == Pooling::max || length == 0 ? 1 : 1 / (pooling == Pooling::mean ? length : sqrtf(length));
}

/// Gives each row its share of its sequence's gradient. Of equal maxima, the first gets it all.
struct PoolGradient : DeviceOp<PoolGradient> {
  enum Input { x, spans, pooled, out_gradient };

  explicit PoolGradient(Pooling pooling) : pooling(pooling) {}

  std::string name() const override { return Pool(pooling).name() + "'"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[x].type()}; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Pooling pooling;
};

/// Called with `sequence * width + column`, it fills that column of that sequence in an output that is all zeros.
template <class T>
struct Unpooling {
  Pooling pooling;
  Rows<T> x, pooled, out_gradient, of_x;
  const RowSpan* spans;
  int64_t width;

  Unpooling(const Operands& operands, Pooling pooling)
      : pooling(pooling),
        x(operands.inputs[PoolGradient::x]),
        pooled(operands.inputs[PoolGradient::pooled]),
        out_gradient(operands.inputs[PoolGradient::out_gradient]),
        of_x(operands.outputs[0]),
        spans(static_cast<const RowSpan*>(operands.inputs[PoolGradient::spans].data)),
        width(operands.outputs[0].width()) {}

  WEFT_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t sequence = index / width, column = index % width;
    const RowSpan span = spans[sequence];
    const auto share =
        static_cast<T>(static_cast<float>(out_gradient[sequence][column]) * pooling_factor(pooling, span.size()));
    for (int32_t row = span.begin; row < span.end; ++row) {
      if (pooling == Pooling::max && x[row][column] != pooled[sequence][column]) continue;
      of_x[row][column] = share;
      if (pooling == Pooling::max) return;
    }
  }
};

}  // namespace weft
