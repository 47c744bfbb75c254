// The attention ops.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/dropout/mask.h"

namespace weft {

struct Heads {
  int count, size;
  int group;  ///< Query heads for each head of keys and values.
  float scale;
};

struct AttentionOptions;

/// Throws unless the operands and the options fit each other.
Heads checked_heads(Variable queries, Variable keys, Variable values, const AttentionOptions& options);
/// For an op's name.
std::string describe(const Heads& heads);

/// The inputs that both ops start with.
struct AttentionInput {
  enum { queries, keys, values, distance_bias, count };
};

struct PackedSettings {
  Heads heads;
  bool causal;
  DropoutSite dropout;
  int32_t longest = INT32_MAX;
};

/// Its second output, f32 [tokens, heads], is the logarithm of each softmax's denominator, which the gradient needs.
struct PackedAttention : DeviceOp<PackedAttention>, PackedSettings {
  enum Input { query_spans = AttentionInput::count, key_spans, random_key };

  explicit PackedAttention(const PackedSettings& settings) : PackedSettings(settings) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {inputs[0].type(), {f32, inputs[0].shape().with_width(heads.count)}};
  }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int input) const override {
    return input <= AttentionInput::values ? Layout::rows : Layout::contiguous;
  }
  Cost cost(const Operands& operands) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// Takes PackedAttention's inputs, its outputs and the gradient of the first. Gives the gradients of the queries, keys
/// and values, and perhaps of the bias. It works the scores out again, and its sums have a fixed order.
struct AttentionGradient : DeviceOp<AttentionGradient>, PackedSettings {
  enum Input { out = PackedAttention::random_key + 1, log_masses, out_gradient };

  AttentionGradient(const PackedSettings& settings, bool of_bias) : PackedSettings(settings), of_bias(of_bias) {}

  std::string name() const override { return PackedAttention(*this).name() + "'"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    std::vector<Type> types;
    for (const Variable input : inputs.first(of_bias ? 4 : 3)) types.push_back(input.type());
    return types;
  }
  Layout accepts(int input) const override {
    return input <= AttentionInput::values || input == out_gradient ? Layout::rows : Layout::contiguous;
  }
  bool writes_rows() const override { return true; }
  Cost cost(const Operands& operands) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  bool of_bias;
};

struct CachedAttention : DeviceOp<CachedAttention> {
  enum Input { cached_keys = AttentionInput::count, cached_values, table, places };

  explicit CachedAttention(Heads heads) : heads(heads) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {inputs[0].type(), inputs[cached_keys].type(), inputs[cached_values].type()};
  }
  Layout accepts(int input) const override {
    return input <= AttentionInput::values ? Layout::rows : Layout::contiguous;
  }
  std::optional<int> updates(int output) const override {
    return output == 0 ? std::nullopt : std::optional(cached_keys + output - 1);
  }
  Cost cost(const Operands& operands) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Heads heads;
};

}  // namespace weft
