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
  Layout accepts(int) const override { return Layout::repeated_rows; }
  bool maps_rows_of(int input) const override { return input == x || input == residual; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  NormFormula formula;
};

}  // namespace weft
