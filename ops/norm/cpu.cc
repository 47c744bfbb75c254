// Norms on the CPU.
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/kernels.h"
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
  const auto& kernels = dispatched<cpu::RowKernels>();
  operands.context.pool().for_ranges(in[Norm::x].rows(), cpu::rows_per_task(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (residual) kernels.apply({.combine = Combine::add}, x[row], residual[row], sums[row], width);
      kernels.normalize(formula, (residual ? sums : x)[row], scale.data, shift.data, out[row], width);
    }
  });
}

void find_gradients(const Operands& operands, const NormGradient& op) {
  const auto& in = operands.inputs;
  const Rows<float> x = in[op.x], scale = in[op.scale], out_gradient = in[op.out_gradient], addend = in[op.addend],
                    of_x = operands.outputs[0];
  const int64_t rows = in[op.x].rows(), width = in[op.x].width();
  auto* statistics = reinterpret_cast<RowStatistics*>(operands.scratch);
  ThreadPool& pool = operands.context.pool();
  pool.for_ranges(rows, cpu::rows_per_task(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float mean = op.formula.centres() ? array(x[row], width).mean() : 0;
      const auto centred = array(x[row], width) - mean;
      auto g = array(of_x[row], width);
      g = array(out_gradient[row], width);
      if (scale) g *= array(scale.data, width);
      const auto slopes = op.formula.slopes(centred.square().sum(), g.sum(), (g * centred).sum(), width);
      g = slopes.gain * (g - slopes.along_mean - centred * slopes.along_row);
      if (addend) g += array(addend[row], width);
      statistics[row] = {mean, slopes.gain};
    }
  });
  if (!op.of_parameters) return;
  pool.for_ranges(width, cpu::columns_per_task, [&](int64_t begin, int64_t end) {
    const auto part = [&](float* row) { return array(row + begin, end - begin); };
    auto of_scale = part(Rows<float>(operands.outputs[1]).data), of_shift = part(Rows<float>(operands.outputs[2]).data);
    of_scale.setZero(), of_shift.setZero();
    for (int64_t row = 0; row < rows; ++row) {
      of_scale += part(out_gradient[row]) * (part(x[row]) - statistics[row].mean) * statistics[row].gain;
      of_shift += part(out_gradient[row]);
    }
  });
}

}  // namespace

Kernel Norm::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) { normalize(operands, formula); });
}

Kernel NormGradient::bind_cpu(const Operands& bound) const {
  return cpu::widened(
      bound, [this](const Operands& operands) { find_gradients(operands, *this); },
      bound.inputs[x].rows() * sizeof(RowStatistics));
}

}  // namespace weft
