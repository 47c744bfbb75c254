// The products beside an activation as endings of the kernel for many rows, in bf16, which training uses.
#include "weft/ops/matmul/activation_matmul.h"
#include "weft/ops/matmul/many_rows.cuh"

namespace weft {
namespace cuda::many_rows {
namespace {

template <bool ColumnMajor>
void run(const Operands& operands, const ActivationMatmul& op) {
  using T = __nv_bfloat16;
  using Memory = Shared<128, 128, ColumnMajor, workers>;
  const bool exact = op.activation == Activation::gelu;
  if (op.backward)
    return start<T, Memory>(
        exact ? multiply<T, Memory, Ending::gelu_slope> : multiply<T, Memory, Ending::tanh_gelu_slope>, operands,
        operands.inputs[ActivationMatmul::z]);
  start<T, Memory>(exact ? multiply<T, Memory, Ending::gelu_and_z> : multiply<T, Memory, Ending::tanh_gelu_and_z>,
                   operands, operands.outputs[1]);
}

}  // namespace
}  // namespace cuda::many_rows

std::optional<Kernel> ActivationMatmul::bind_hopper(const Operands& bound) const {
  constexpr int64_t least_rows = 384, most_weights = 12'000'000;  // Every row of tiles reads the weights from L2.
  const auto& in = bound.inputs;
  const TensorView &weight = in[Matmul::weight], &out = bound.outputs[0];
  const bool column_major = is_column_major(weight);
  if (cuda::capability(bound.context) != 90 || out.rows() < least_rows || weight.elements() > most_weights ||
      !cuda::rows_aligned(in[Matmul::x]) || !cuda::rows_aligned(column_major ? weight.transpose(0, 1) : weight) ||
      !cuda::fits_packs(out.width(), out, in[Matmul::bias], in[z]))
    return std::nullopt;
  return Kernel{[this, column_major](const Operands& operands) {
    (column_major ? cuda::many_rows::run<true> : cuda::many_rows::run<false>)(operands, *this);
  }};
}

}  // namespace weft
