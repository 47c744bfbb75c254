// Chooses the tiles for a product of a few rows with int8 weights.
#include "weft/ops/matmul/few_rows_launch.cuh"
#include "weft/ops/quantize/op.h"

namespace weft::cuda {
namespace {

template <int Warps, int Steps, int Slabs, int Groups>
using Coded = few_rows::Tiling<Warps, Steps, Slabs, Groups, true>;

}  // namespace

std::optional<Kernel> bind_int8_product(const Operands& operands, const ProductFormula& formula) {
  using namespace few_rows;
  const CodedRows weight = operands.inputs[Matmul::weight];
  Operands unpacked = operands;
  unpacked.inputs[Matmul::weight] = weight.view(operands.context.device());
  const int64_t rows = operands.outputs[0].rows(), depth = weight.width, elements = weight.rows * depth;
  if (rows > most_rows || !suits_tuned_kernels(unpacked, formula)) return std::nullopt;
  if (rows > 8 && rows * elements > 40'000'000)
    return depth <= 1024 ? streamed<Coded<8, 4, 1, 4>>(formula) : streamed<Coded<8, 8, 1, 2>>(formula);
  if (depth <= 768) return held<Coded<4, 6, 2, 1>>(formula);
  if (depth <= 1024) return held<Coded<8, 4, 2, 1>>(formula);
  if (depth <= 2048 && elements <= 8'000'000) return held<Coded<8, 8, 1, 1>>(formula);
  if (depth > 2048 && !formula.norm) return streamed<Coded<16, 8, 1, 1>>(formula);
  return streamed<Coded<8, 4, 2, 1>>(formula);
}

}  // namespace weft::cuda
