// The op behind `linear`, with the epilogue that rewrites move into it.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/elementwise/elementwise.h"

namespace weft {

/// `activation(x weight^T + bias) + residual`, rounded once to `dtype`. The bias and the residual may be absent.
struct Matmul : DeviceOp<Matmul> {
  enum Input { x, weight, bias, residual };

  explicit Matmul(DType dtype, Activation activation = Activation::none) : dtype(dtype), activation(activation) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  Layout accepts(int) const override { return Layout::rows; }
  /// Tensor cores need rows that start at multiples of 16 bytes, which those of a vocabulary of 50,257 would not.
  int64_t row_alignment() const override { return 8; }
  bool maps_rows_of(int input) const override { return input == x || input == residual; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  DType dtype;
  Activation activation;
};

}  // namespace weft
