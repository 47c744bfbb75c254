// The gathers with which a model starts, as one op, for steps in which each kernel's latency counts.
#pragma once

#include "weft/ops/device_op.h"

namespace weft {

/// `factor * table[list[indices]] + added_table[added_indices]`, for tables of floats. Without a list, the indices name
/// the rows themselves, and without the second table nothing is added. Only a rewrite makes it.
struct FusedGather : DeviceOp<FusedGather> {
  enum Input { table, indices, list, added_table, added_indices };

  explicit FusedGather(float factor) : factor(factor) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{inputs[table].dtype(), {inputs[indices].shape()[0], inputs[table].width()}}};
  }
  Layout accepts(int input) const override {
    return input == table || input == added_table ? Layout::repeated_rows : Layout::contiguous;
  }
  Cost cost(const Operands& operands) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  float factor;
};

// The rewrite rules that make it, in the order in which they apply.
bool fuse_sum_of_gathers(Graph& graph, const Node& node);
bool fuse_gathered_indices(Graph& graph, const Node& node);

}  // namespace weft
