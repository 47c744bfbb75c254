// The ops of linear attention. Keys and values have as many heads as the queries.
#pragma once

#include "weft/ops/attention/op.h"

namespace weft {

struct LinearSettings {
  enum Input { queries, keys, values, spans, out_gradient };

  Heads heads;
  bool causal;
  int32_t shortest;
};

struct LinearAttention : DeviceOp<LinearAttention>, LinearSettings {
  explicit LinearAttention(const LinearSettings& settings) : LinearSettings(settings) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[queries].type()}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int input) const override { return input == spans ? Layout::contiguous : Layout::rows; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// Gives the gradients of the queries, keys and values.
struct LinearAttentionGradient : DeviceOp<LinearAttentionGradient>, LinearSettings {
  explicit LinearAttentionGradient(const LinearSettings& settings) : LinearSettings(settings) {}

  std::string name() const override { return LinearAttention(*this).name() + "'"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {3, inputs[queries].type()}; }
  Layout accepts(int input) const override { return input == spans ? Layout::contiguous : Layout::rows; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

struct StartSums : DeviceOp<StartSums> {
  enum Input { keys, values, spans, rows, sums };

  explicit StartSums(Heads heads) : heads(heads) {}

  std::string name() const override { return "start_sums(" + describe(heads) + ")"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[sums].type()}; }
  Layout accepts(int input) const override { return input <= values ? Layout::rows : Layout::contiguous; }
  std::optional<int> updates(int) const override { return sums; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Heads heads;
};

struct RunningAttention : DeviceOp<RunningAttention> {
  enum Input { queries, keys, values, sums, owners, table, places, rows };

  explicit RunningAttention(Heads heads) : heads(heads) {}

  std::string name() const override { return "running_attention(" + describe(heads) + ")"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {inputs[queries].type(), inputs[sums].type(), inputs[owners].type()};
  }
  Layout accepts(int input) const override { return input <= values ? Layout::rows : Layout::contiguous; }
  std::optional<int> updates(int output) const override {
    return output == 0 ? std::nullopt : std::optional(sums + output - 1);
  }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Heads heads;
};

}  // namespace weft
