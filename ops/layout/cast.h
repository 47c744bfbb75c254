// The op behind `cast`, for the rewrites.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

struct Cast : Op {
  explicit Cast(DType dtype) : dtype(dtype) {}

  std::string name() const override { return "cast(" + to_string(dtype) + ")"; }
  std::string recipe() const override { return name(); }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {{dtype, inputs[0].shape()}}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Kernel bind(const Operands& operands) const override;
  Layout accepts(int) const override { return Layout::any; }
  bool maps_rows_of(int) const override { return true; }

  DType dtype;
};

}  // namespace weft
