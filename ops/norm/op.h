// The one op behind all norms of rows.
#pragma once

#include <cmath>

#include "weft/ops/device_op.h"
#include "weft/ops/rows.h"

namespace weft {

struct NormFormula {
  enum class Kind { layer, rms, unit };

  Kind kind;
  float eps;

  WEFT_HOST_DEVICE bool centres() const { return kind == Kind::layer; }
  /// What a row is multiplied by, given the sum of its squares after centring.
  WEFT_HOST_DEVICE float gain(float squares, int64_t width) const {
    return 1 / (kind == Kind::unit ? fmaxf(sqrtf(squares), eps) : sqrtf(squares / width + eps));
  }

  /// Gives the gradient of a row's element x, which is centred, from the gradient g that it has after the scale.
  struct Slopes {
    float gain, along_mean, along_row;

    WEFT_HOST_DEVICE float of(float x, float g) const { return gain * (g - along_mean - x * along_row); }
  };
  WEFT_HOST_DEVICE Slopes slopes(float squares, float sum_of_g, float sum_of_g_times_x, int64_t width) const {
    const float factor = gain(squares, width);
    const float share = kind != Kind::unit ? 1.f / width : sqrtf(squares) > eps;
    return {factor, centres() ? sum_of_g / width : 0, sum_of_g_times_x * share * factor * factor};
  }
};

/// Normalizes the rows of `x + residual`. All inputs but `x` may be absent. With a residual, that sum is a second
/// output.
struct Norm : DeviceOp<Norm> {
  enum Input { x, scale, shift, residual };

  explicit Norm(NormFormula formula) : formula(formula) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return std::vector(inputs[residual] ? 2 : 1, inputs[x].type());
  }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int) const override { return Layout::repeated_rows; }
  bool maps_rows_of(int input) const override { return input == x || input == residual; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  NormFormula formula;
};

/// The gradients of a Norm's `x` (plus `addend`), scale and shift. It works the statistics out again.
struct NormGradient : DeviceOp<NormGradient> {
  enum Input { x, scale, out_gradient, addend };

  NormGradient(NormFormula formula, bool of_parameters) : formula(formula), of_parameters(of_parameters) {}

  std::string name() const override { return Norm(formula).name() + "'"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    std::vector<Type> types(of_parameters ? 3 : 1, {inputs[x].dtype(), {inputs[x].width()}});
    types[0] = inputs[x].type();
    return types;
  }
  Layout accepts(int) const override { return Layout::repeated_rows; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  NormFormula formula;
  bool of_parameters;
};

/// What the pass over rows leaves in scratch for the sums over columns.
struct RowStatistics {
  float mean, gain;
};

}  // namespace weft
