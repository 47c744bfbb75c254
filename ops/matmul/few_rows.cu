// Chooses the tiles for a product of a few rows. The limits come from timing whole steps on an H100.
#include "weft/ops/matmul/few_rows_launch.cuh"

namespace weft::cuda {
namespace few_rows {
namespace {

/// Each 8 or 16 rows read the weights again, so this is for few of them, or for small weights.
Kernel bind_by_depth(const ProductFormula& formula, int64_t rows, int64_t depth, int64_t features) {
  const bool large = features * depth > 8'000'000;
  if (depth <= 512) return held<Tiling<4, 4, 2, 1>>(formula);
  if (depth <= 768) {
    if (rows > 8) return features > 1024 ? held<Tiling<8, 3, 2, 2>>(formula) : held<Tiling<8, 3, 2, 1>>(formula);
    return features > 1024 ? held<Tiling<4, 6, 2, 1>>(formula) : held<Tiling<4, 6, 1, 1>>(formula);
  }
  if (depth <= 1024) {
    if (rows > 8) return held<Tiling<8, 4, 2, 2>>(formula);
    return large ? held<Tiling<4, 8, 1, 1>>(formula) : held<Tiling<8, 4, 2, 1>>(formula);
  }
  if (depth > 4096 && !formula.norm) return streamed<Tiling<16, 8, 1, 1>>(formula);
  if (depth > 4096 || large) return streamed<Tiling<8, 4, 2, 1>>(formula);
  if (depth <= 1280) return held<Tiling<5, 8, 1, 1>>(formula);
  if (depth <= 2048) return held<Tiling<8, 8, 1, 1>>(formula);
  if (depth <= 3072) return rows > 8 ? held<Tiling<16, 6, 1, 2>>(formula) : held<Tiling<16, 6, 1, 1>>(formula);
  return held<Tiling<16, 8, 1, 1>>(formula);
}

}  // namespace
}  // namespace few_rows

std::optional<Kernel> bind_few_rows(const Operands& operands, const ProductFormula& formula) {
  using namespace few_rows;
  const TensorView& weight = operands.inputs[Matmul::weight];
  const int64_t rows = operands.outputs[0].rows(), depth = weight.width(), features = weight.rows();
  if (rows > most_rows) return std::nullopt;
  // A vocabulary, or a gated MLP. At an odd width cuBLASLt is slow.
  const bool wide = features > 8192 && (depth > 512 || features % 2 != 0);
  const bool suits_warpgroups =
      capability(operands.context) == 90 && weight.elements() > (rows > 16 ? 1'500'000 : 3'000'000);
  if (rows <= 8 || (!wide && !suits_warpgroups && rows * weight.elements() <= 40'000'000))
    return bind_by_depth(formula, rows, depth, features);
  if (wide && depth <= 768) return streamed<Tiling<8, 3, 1, 4>>(formula);
  if (wide && depth <= 1024) return streamed<Tiling<8, 4, 1, 4>>(formula);
  if (rows <= 16 && (wide || formula.gated || depth > 6144)) return streamed<Tiling<8, 8, 1, 2>>(formula);
  return std::nullopt;
}

}  // namespace weft::cuda
