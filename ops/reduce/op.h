// The sum of a matrix's rows.
#pragma once

#include "weft/ops/device_op.h"

namespace weft {

/// [rows, width] to [width], summed in float32 and in a fixed order.
struct SumRows : DeviceOp<SumRows> {
  explicit SumRows(DType dtype, bool exact = false) : dtype(dtype), exact(exact) {}

  std::string name() const override { return "sum_rows"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {{dtype, {inputs[0].width()}}}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int) const override { return Layout::repeated_rows; }
  bool needs_exact_sizes() const override { return exact; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  DType dtype;
  bool exact;
};

/// For gradients, whose spare rows are zeros.
inline Variable sum_rows(Variable x, DType dtype) { return x.graph().add<SumRows>({x}, dtype); }

/// [..., width] to [..., 1].
Variable sum_columns(Variable x);

}  // namespace weft
