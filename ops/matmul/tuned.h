// Weft's own GPU kernels for 16-bit products. Each `bind` returns nothing where another kernel is faster.
#pragma once

#include <optional>

#include "weft/ops/matmul/fused.h"

namespace weft {

/// What a kernel computes beside the product, the bias and the residual. See FusedMatmul.
struct ProductFormula {
  Activation activation = Activation::none;
  bool gated = false;
  std::optional<NormFormula> norm;
};

}  // namespace weft

namespace weft::cuda {

/// `operands` are those of a Matmul or a FusedMatmul.
std::optional<Kernel> bind_tuned_product(const Operands& operands, const ProductFormula& formula);

// Its choices, for operands whose rows are aligned.
std::optional<Kernel> bind_few_rows(const Operands& operands, const ProductFormula& formula);
std::optional<Kernel> bind_some_rows(const Operands& operands, const ProductFormula& formula);
std::optional<Kernel> bind_many_rows(const Operands& operands, const ProductFormula& formula);

}  // namespace weft::cuda
