// The op that counts the tokens of each sequence.
#pragma once

#include "weft/ops/device_op.h"

namespace weft {

struct Ordinals : DeviceOp<Ordinals> {
  enum Input { ids, positions };

  explicit Ordinals(int32_t skipped) : skipped(skipped) {}

  std::string name() const override { return "ordinals(" + std::to_string(skipped) + ")"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[ids].type()}; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  int32_t skipped;
};

}  // namespace weft
