// The ops behind `graph_attention`.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/dropout/mask.h"
#include "weft/ops/graph_attention/graph_attention.h"

namespace weft {

/// What the op and its gradient have in common.
struct EdgeSettings {
  enum Input { values, scores, begins, ends, sources, key, out_gradient };

  float negative_slope = 0;
  bool self_loops = false;
  DropoutSite site;
  int32_t first_target = 0;  ///< The row of target 0. A batch of a whole graph's nodes starts anywhere.

  std::string describe(std::string_view op) const;
  static Layout layout_of(int input) {
    return input == values || input == scores || input == out_gradient ? Layout::rows : Layout::contiguous;
  }
};

struct GraphAttention : DeviceOp<GraphAttention>, EdgeSettings {
  explicit GraphAttention(const EdgeSettings& settings) : EdgeSettings(settings) {}

  std::string name() const override { return describe("graph_attention"); }
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  std::vector<Variable> gradient(const Backward& backward) const override;
  Cost cost(const Operands& operands) const override;
  Layout accepts(int input) const override { return layout_of(input); }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// Gives the gradients of `values` and `scores`. It sorts the edges by their source, so that each sum has one owner and
/// a fixed order.
struct GraphAttentionGradient : DeviceOp<GraphAttentionGradient>, EdgeSettings {
  explicit GraphAttentionGradient(const EdgeSettings& settings) : EdgeSettings(settings) {}

  std::string name() const override { return describe("graph_attention'"); }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {inputs[values].type(), inputs[scores].type()};
  }
  Layout accepts(int input) const override { return layout_of(input); }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

}  // namespace weft
