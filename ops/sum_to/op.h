// Sums along any axes, whichever of them are symbols. Where they can be made the rows of a matrix, SumRows is faster.
#pragma once

#include <array>

#include "weft/ops/device_op.h"
#include "weft/ops/rows.h"

namespace weft {

/// Undoes a broadcast from `shape`, with sums in float32 and in a fixed order. Spare rows must be zeros.
struct SumTo : DeviceOp<SumTo> {
  explicit SumTo(Dims shape) : shape(std::move(shape)) {}

  std::string name() const override { return "sum_to"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {{inputs[0].dtype(), shape}}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Dims shape;
};

/// `shape` must broadcast to that of `x`.
Variable sum_to(Variable x, const Dims& shape);

/// The places of a contiguous tensor at which some of its axes vary, in row-major order.
struct Places {
  static constexpr int most_axes = 8;

  /// Along the axes of `whole` that a sum to `shape` removes, or else along the others.
  Places(const Shape& whole, const Shape& shape, bool summed);

  WEFT_HOST_DEVICE int64_t operator[](int64_t index) const {
    int64_t offset = 0;
    for (int axis = 0; axis + 1 < rank; index /= sizes[axis++]) offset += index % sizes[axis] * strides[axis];
    return rank ? offset + index * strides[rank - 1] : 0;
  }

  int64_t count = 1;
  int rank = 0;
  std::array<int64_t, most_axes> sizes{}, strides{};  ///< Innermost first, with neighbours merged.
};

}  // namespace weft
