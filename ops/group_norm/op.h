// The op behind `group_norm`, and its gradient.
#pragma once

#include "weft/ops/norm/op.h"

namespace weft {

struct GroupNormSettings {
  int64_t groups;
  float eps;

  NormFormula formula() const { return {NormFormula::Kind::layer, eps}; }
};

/// The norm, and then SiLU if a rewrite has moved that into it. The scale and the shift are f32, or absent.
struct GroupNorm : DeviceOp<GroupNorm>, GroupNormSettings {
  enum Input { x, scale, shift };

  explicit GroupNorm(const GroupNormSettings& settings, bool silu = false) : GroupNormSettings(settings), silu(silu) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[x].type()}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  bool silu;
};

/// The gradient of `x`, and each sample's terms of those of the scale and the shift, as f32 [samples, channels]. It
/// works the statistics out again.
struct GroupNormGradient : DeviceOp<GroupNormGradient>, GroupNormSettings {
  enum Input { x, scale, out_gradient };
  enum Output { of_x, of_scale, of_shift };

  explicit GroupNormGradient(const GroupNormSettings& settings) : GroupNormSettings(settings) {}

  std::string name() const override { return GroupNorm(*this).name() + "'"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    const Type terms{f32, {inputs[x].shape()[0], inputs[x].shape()[1]}};
    return {inputs[x].type(), terms, terms};
  }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// The groups of all samples lie end to end, and so do the planes of a group, one for each channel.
struct GroupLayout {
  int64_t count;     ///< Of the groups in all samples.
  int64_t groups;    ///< In one sample.
  int64_t channels;  ///< In one group.
  int64_t pixels;    ///< In one plane.

  GroupLayout(const Shape& shape, int64_t groups)
      : count(shape[0] * groups),
        groups(groups),
        channels(shape[1] / groups),
        pixels(Shape(shape.begin() + 2, shape.end()).elements()) {}

  WEFT_HOST_DEVICE int64_t size() const { return channels * pixels; }
};

/// The rewrite rule that moves a SiLU into the norm before it.
bool fuse_silu_into_group_norm(Graph& graph, const Node& node);

}  // namespace weft
