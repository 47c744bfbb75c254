// A product with the norm ahead of it and the gate or rotary embedding behind it, for steps in which each kernel's
// latency counts.
#pragma once

#include <optional>

#include "weft/ops/elementwise/op.h"
#include "weft/ops/matmul/op.h"
#include "weft/ops/norm/op.h"
#include "weft/ops/rotary/rotary.h"

namespace weft {

/// A rotary embedding of the first `width` columns of a result: the queries and keys, ahead of the values.
struct TurnedColumns {
  RotaryOptions options;
  int64_t width;
};

/// What a kernel computes beside the product, the bias and the residual.
struct ProductFormula {
  Activation activation = Activation::none;
  bool gated = false;
  std::optional<NormFormula> norm;
  std::optional<TurnedColumns> turned;
};

/// Up to three ops in a row. They run as one kernel where there is one for the shape and the device, and else apart.
/// Its first inputs are the matmul's, with the `x` that the norm reads. There is no residual.
struct FusedMatmul : Op {
  enum Input { scale = Matmul::residual + 1, shift, positions, frequencies };

  explicit FusedMatmul(Matmul matmul) : matmul(std::move(matmul)) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  Layout accepts(int) const override { return Layout::rows; }
  int64_t row_alignment() const override { return matmul.row_alignment(); }
  Cost cost(const Operands& operands) const override;
  Kernel bind(const Operands& operands) const override;
  ProductFormula formula() const;

  std::optional<Norm> norm;       ///< A layer or RMS norm.
  bool keeps_normalized = false;  ///< The norm's result is a second output.
  Matmul matmul;
  std::optional<Elementwise> gate;      ///< Multiplies the first half of each row, activated, by the second.
  std::optional<TurnedColumns> turned;  ///< Only with a norm and no gate. It alone has the last two inputs.
};

// The rewrite rules that make it, in the order in which they apply.
bool fuse_gate(Graph& graph, const Node& node);
bool fuse_norm_into_matmul(Graph& graph, const Node& node);
bool fuse_rotary_into_matmul(Graph& graph, const Node& node);

}  // namespace weft
