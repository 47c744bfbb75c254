// Weft's own GPU kernels for 16-bit products. Each `bind` returns nothing where another kernel is faster.
#pragma once

#include <optional>

#include "weft/ops/matmul/fused.h"

namespace weft::cuda {

/// `operands` are those of a Matmul or a FusedMatmul.
std::optional<Kernel> bind_tuned_product(const Operands& operands, const ProductFormula& formula);

/// Whether the GPU, the types and the alignment allow any of its choices.
bool suits_tuned_kernels(const Operands& operands, const ProductFormula& formula);

// Its choices, for operands whose rows are aligned. The first is for all that `has_large_weights`, and takes no norm.
bool has_large_weights(const Operands& operands);
Kernel bind_large_weights(const ProductFormula& formula);
std::optional<Kernel> bind_few_rows(const Operands& operands, const ProductFormula& formula);
std::optional<Kernel> bind_some_rows(const Operands& operands, const ProductFormula& formula);
std::optional<Kernel> bind_many_rows(const Operands& operands, const ProductFormula& formula);
std::optional<Kernel> bind_many_gated_rows(const Operands& operands, Activation gate);

}  // namespace weft::cuda
