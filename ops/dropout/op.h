// The op behind `dropout`. It is its own gradient.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/dropout/mask.h"

namespace weft {

/// `mask * x + residual`. The residual may be absent.
struct Dropout : DeviceOp<Dropout> {
  enum Input { x, key, residual };

  explicit Dropout(DropoutSite site) : site(site) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[x].type()}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int) const override { return Layout::repeated_rows; }
  /// Rows that are selected early get other masks than they would have had, which are as good.
  bool maps_rows_of(int input) const override { return input != key; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  DropoutSite site;
};

}  // namespace weft
