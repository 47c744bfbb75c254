// The ops of clustered attention. Keys and values have as many heads as the queries.
#pragma once

#include "weft/ops/attention/op.h"

namespace weft {

/// Gives `Clusters::of_queries`.
struct ClusterCodes : DeviceOp<ClusterCodes> {
  /// `projections` is [tokens, heads * bits]. A bit of a code is set where its projection is positive.
  enum Input { projections, spans };
  static constexpr int bit_step = 8;  ///< `bits` is a multiple of it.

  ClusterCodes(int heads, int clusters, int iterations, int32_t shortest)
      : heads(heads), clusters(clusters), iterations(iterations), shortest(shortest) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{i32, inputs[projections].shape().with_width(heads)}};
  }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  int heads, clusters, iterations;
  int32_t shortest;
};

struct ClusteredSettings {
  enum Input { queries, keys, values, spans, assignments, random_key, out_gradient };

  Heads heads;
  int clusters, top_k;
  int32_t shortest;
  DropoutSite dropout;

  static Layout layout_of(int input) {
    return input <= values || input == out_gradient ? Layout::rows : Layout::contiguous;
  }
};

struct ClusteredAttention : DeviceOp<ClusteredAttention>, ClusteredSettings {
  explicit ClusteredAttention(const ClusteredSettings& settings) : ClusteredSettings(settings) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[queries].type()}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int input) const override { return layout_of(input); }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// Gives the gradients of the queries, keys and values. It finds the weights and the best keys again.
struct ClusteredGradient : DeviceOp<ClusteredGradient>, ClusteredSettings {
  explicit ClusteredGradient(const ClusteredSettings& settings) : ClusteredSettings(settings) {}

  std::string name() const override { return ClusteredAttention(*this).name() + "'"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {3, inputs[queries].type()}; }
  Layout accepts(int input) const override { return layout_of(input); }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

}  // namespace weft
