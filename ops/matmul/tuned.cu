// Chooses among Weft's own kernels for products.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/matmul/tuned.h"

namespace weft::cuda {

bool suits_tuned_kernels(const Operands& operands, const ProductFormula& formula) {
  const auto& in = operands.inputs;
  const TensorView &x = in[Matmul::x], &weight = in[Matmul::weight], &residual = in[Matmul::residual];
  constexpr int64_t most = 1 << 28;  // The kernels count rows, and the bytes of a row, in 32 bits.
  const auto has_rows = [&](const TensorView& view) {
    return !view.data || (view.row_stride() >= view.width() && view.row_stride() <= most && view.rows() <= most);
  };
  if (capability(operands.context) < 80 || x.dtype == f32 || (residual.data && residual.dtype != x.dtype) ||
      !std::ranges::all_of(in, has_rows) || !has_rows(operands.outputs[0]) || !rows_aligned(operands.outputs[0]) ||
      !fits_packs(x.width(), x, weight))
    return false;
  return !formula.norm || fits_packs(x.width(), in[FusedMatmul::scale], in[FusedMatmul::shift]);
}

std::optional<Kernel> bind_tuned_product(const Operands& operands, const ProductFormula& formula) {
  if (!suits_tuned_kernels(operands, formula)) return std::nullopt;
  if (has_large_weights(operands)) return formula.norm ? std::nullopt : std::optional(bind_large_weights(formula));
  if (formula.turned) return bind_few_rows(operands, formula);
  for (const auto bind : {bind_few_rows, bind_some_rows, bind_many_rows})
    if (auto kernel = bind(operands, formula)) return kernel;
  return std::nullopt;
}

}  // namespace weft::cuda
