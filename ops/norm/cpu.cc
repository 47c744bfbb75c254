// Norms on the CPU.
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/norm/op.h"

namespace weft {
namespace {

using cpu::array;

void normalize(const Operands& operands, NormFormula formula) {
  const auto& in = operands.inputs;
  const Rows<float> x = in[Norm::x], scale = in[Norm::scale], shift = in[Norm::shift], residual = in[Norm::residual],
                    out = operands.outputs[0], sums = operands.outputs.back();
  const int64_t width = in[Norm::x].width();
  operands.context.pool().for_ranges(in[Norm::x].rows(), cpu::rows_per_task(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (residual) array(sums[row], width) = array(x[row], width) + array(residual[row], width);
      const auto values = array((residual ? sums : x)[row], width);
      auto result = array(out[row], width);
      result = values - (formula.centres() ? values.mean() : 0);
      result *= formula.gain(result.square().sum(), width);
      if (scale) result *= array(scale.data, width);
      if (shift) result += array(shift.data, width);
    }
  });
}

}  // namespace

Kernel Norm::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) { normalize(operands, formula); });
}

}  // namespace weft
