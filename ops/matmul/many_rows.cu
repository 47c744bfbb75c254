// Chooses the tiles for a product of many rows. The limits come from timing whole steps on an H100.
#include "weft/ops/matmul/many_rows.cuh"

namespace weft::cuda {
namespace many_rows {
namespace {

template <class T, class Memory>
void run(const Operands& operands, Ending ending) {
  start<T, Memory>(ending == Ending::plain      ? multiply<T, Memory, Ending::plain>
                   : ending == Ending::residual ? multiply<T, Memory, Ending::residual>
                                                : multiply<T, Memory, Ending::gelu>,
                   operands, ending == Ending::residual ? operands.inputs[Matmul::residual] : operands.outputs[0]);
}

template <int Height, int Width>
Candidate candidate(const Operands& bound, Ending ending, double slowness) {
  using Memory = Shared<Height, Width>;
  constexpr double ending_depth = 360;  // An ending takes as long as the products over so many columns.
  return {time_of<Memory>(bound, slowness, ending_depth / bound.inputs[Matmul::x].width()),
          {[=](const Operands& operands) {
            visit_half(operands.outputs[0].dtype, [&]<class T>(T) { run<T, Memory>(operands, ending); });
          }}};
}

/// cuBLASLt's main loop is as fast. Ours wins where the start and the end of a tile count, and where it saves a kernel.
bool beats_library(const TensorView& weight, int64_t rows, Ending ending) {
  if (rows < 384) return false;
  const bool is_shallow = weight.width() <= std::clamp<int64_t>(weight.rows(), 1024, 1536);
  return ending == Ending::gelu || (is_shallow && (rows < 4096 || ending == Ending::residual));
}

}  // namespace
}  // namespace many_rows

std::optional<Kernel> bind_many_rows(const Operands& operands, const ProductFormula& formula) {
  using namespace many_rows;
  const TensorView &out = operands.outputs[0], &bias = operands.inputs[Matmul::bias],
                   &residual = operands.inputs[Matmul::residual];
  if (capability(operands.context) != 90 || formula.norm || out.dtype == f32 ||
      !fits_packs(out.width(), out, bias, residual))
    return std::nullopt;
  if (formula.gated) return bind_many_gated_rows(operands, formula.activation);
  const bool gelu = formula.activation == Activation::gelu && !residual.data;
  if (formula.activation != Activation::none && !gelu) return std::nullopt;
  const Ending ending = gelu ? Ending::gelu : residual.data ? Ending::residual : Ending::plain;
  if (!beats_library(operands.inputs[Matmul::weight], out.rows(), ending)) return std::nullopt;
  const Candidate candidates[] = {candidate<64, 128>(operands, ending, 1.45),
                                  candidate<128, 128>(operands, ending, 1.06),
                                  candidate<128, 192>(operands, ending, 1)};

  return std::ranges::min_element(candidates, {}, &Candidate::time)->kernel;
}

}  // namespace weft::cuda
