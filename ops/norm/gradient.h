// A norm's gradient together with the passes that would read its result next.
#pragma once

#include "weft/ops/dropout/op.h"
#include "weft/ops/norm/op.h"

namespace weft {

/// A NormGradient with a fourth output: the first, through the dropout that came before the norm's residual sum.
struct DroppedNormGradient : Op {
  enum Input { key = NormGradient::addend + 1 };
  enum Output { of_x, of_scale, of_shift, dropped };

  DroppedNormGradient(NormGradient norm, Dropout dropout) : norm(std::move(norm)), dropout(std::move(dropout)) {}

  std::string name() const override { return norm.name() + " + " + dropout.name(); }
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  Layout accepts(int input) const override { return norm.accepts(input); }
  Kernel bind(const Operands& operands) const override;

  NormGradient norm;
  Dropout dropout;
};

/// The rewrite rule that makes it.
bool fuse_dropout_gradient(Graph& graph, const Node& node);

namespace cuda {

/// The kernel that finds all three gradients in one pass, if the rows suit it. With `dropout`, the operands are those
/// of a DroppedNormGradient. A further output gets the sum of the rows of the last matrix.
std::optional<Kernel> bind_one_pass(NormFormula formula, const Dropout* dropout, const Operands& operands);

inline std::optional<Kernel> bind_with_row_sums(const NormGradient& op, const Operands& operands) {
  return bind_one_pass(op.formula, nullptr, operands);
}
inline std::optional<Kernel> bind_with_row_sums(const DroppedNormGradient& op, const Operands& operands) {
  return bind_one_pass(op.norm.formula, &op.dropout, operands);
}

}  // namespace cuda
}  // namespace weft
