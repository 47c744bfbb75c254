// The products on either side of an MLP's activation in training, where the sums `z` ahead of it must be kept.
#pragma once

#include "weft/ops/matmul/op.h"

namespace weft {

/// Forward, it has the outputs `activation(z)` and `z`, for `z = x weight^T + bias`. Backward, it is `x weight^T` times
/// the activation's slope at its input `z`. Either is one kernel where there is one for the shape and the device.
struct ActivationMatmul : Op {
  enum Input { z = Matmul::residual };

  ActivationMatmul(Activation activation, bool backward) : activation(activation), backward(backward) {}

  std::string name() const override { return "matmul + " + to_string(activation) + (backward ? "'" : ", keeping z"); }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return std::vector(backward ? 1 : 2, Matmul(inputs[Matmul::x].dtype()).infer(inputs)[0]);
  }
  Layout accepts(int input) const override { return Matmul(f32).accepts(input); }
  int64_t row_alignment() const override { return Matmul(f32).row_alignment(); }
  Cost cost(const Operands& operands) const override;
  Kernel bind(const Operands& operands) const override;

  Activation activation;
  bool backward;
};

/// The rewrite rule that makes it.
bool fuse_activation_in_training(Graph& graph, const Node& node);

namespace cuda {

/// Its one kernel, if the operands suit it. Backward, a second output gets the sum of the rows of the first.
std::optional<Kernel> bind_on_hopper(const ActivationMatmul& op, const Operands& operands);

inline std::optional<Kernel> bind_with_row_sums(const ActivationMatmul& op, const Operands& operands) {
  return bind_on_hopper(op, operands);
}

}  // namespace cuda
}  // namespace weft
