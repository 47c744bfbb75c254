// The op behind `linear`, with the epilogue that rewrites move into it.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/nested.h"

namespace weft {

/// `activation(x weight^T + bias) + residual`, rounded once to `dtype`. The bias and the residual may be absent.
/// Its kernels also take an `x` that is column-major, and with no activation, a residual that is the output itself.
struct Matmul : DeviceOp<Matmul> {
  enum Input { x, weight, bias, residual };

  explicit Matmul(DType dtype, Activation activation = Activation::none) : dtype(dtype), activation(activation) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int input) const override { return input == weight ? Layout::matrix : Layout::rows; }
  /// Tensor cores need rows that start at multiples of 16 bytes, which those of a vocabulary of 50,257 would not.
  int64_t row_alignment() const override { return 8; }
  bool maps_rows_of(int input) const override { return input == x || input == residual; }
  Cost cost(const Operands& operands) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  DType dtype;
  Activation activation;
};

inline bool is_column_major(const TensorView& matrix) { return !(matrix.row_stride() >= matrix.width()); }

/// The kernel of a product that is faster in two parts, if this is one.
std::optional<Kernel> bind_ragged(const Matmul& op, const Operands& operands);

/// `left^T right`: a sum over the rows of both, which is the gradient of a weight. Their spare rows must add zeros.
struct OuterProduct : Op {
  enum Input { left, right };

  std::string name() const override { return "outer_product"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{inputs[left].dtype(), {inputs[left].width(), inputs[right].width()}}};
  }
  Layout accepts(int) const override { return Layout::rows; }
  Cost cost(const Operands& operands) const override;
  Kernel bind(const Operands& operands) const override;
};

/// The matmul for `left^T right + addend`. It runs on the addresses of `left`, `right`, null and `addend`.
Nested bind_outer_product(const Context& context, const TensorView& left, const TensorView& right,
                          const TensorView& addend, const TensorView& out);

}  // namespace weft
