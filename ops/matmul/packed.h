// A product on the CPU whose constant weight is packed once, into the strips that kernels.h describes.
#pragma once

#include "weft/graph/quantization.h"
#include "weft/ops/cpu/stored_weights.h"
#include "weft/ops/matmul/op.h"

namespace weft {

/// Gives a row of bytes for each strip of a weight. `stored` is a float type, or i8 for codes.
struct PackWeight : Op {
  PackWeight(int64_t features, int64_t depth, bool transposed, DType stored)
      : features(features), depth(depth), transposed(transposed), stored(stored) {}

  std::string name() const override { return "strips"; }
  std::string recipe() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  Kernel bind(const Operands& operands) const override;

  int64_t features, depth;
  bool transposed;  ///< The weight is [depth, features].
  DType stored;
  std::optional<StoredMatrix> source;  ///< If it is there, it is read in place of the input.
};

/// A Matmul by such a weight. With codes, it codes `x` as well, and multiplies integers.
struct PackedMatmul : Op {
  PackedMatmul(Matmul matmul, int64_t features, DType stored)
      : matmul(std::move(matmul)), features(features), stored(stored) {}

  std::string name() const override { return (stored == DType::i8 ? "int8 " : "") + matmul.name(); }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{matmul.dtype, inputs[Matmul::x].shape().with_width(features)}};
  }
  Layout accepts(int) const override { return Layout::rows; }
  int64_t row_alignment() const override { return matmul.row_alignment(); }
  Cost cost(const Operands& operands) const override;
  Kernel bind(const Operands& operands) const override;

  Matmul matmul;
  int64_t features;
  DType stored;
};

/// The last rewrite of a graph for the CPU. It applies either kind of int8, too.
void pack_weights(Graph& graph, Quantization quantize);

}  // namespace weft
