// The one op behind all elementwise functions.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/elementwise/elementwise.h"

namespace weft {

enum class Combine { none, add, multiply };

/// `combine(factor * activation(a), b)`. A function sets one of the three, and rewrites join them.
struct Elementwise : DeviceOp<Elementwise> {
  struct Formula {
    Activation activation = Activation::none;
    float factor = 1;
    Combine combine = Combine::none;
    bool slope = false;  ///< The activation's derivative stands in its place.

    bool operator==(const Formula&) const = default;
  };

  explicit Elementwise(Formula formula) : formula(formula) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[0].type()}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  bool writes_rows() const override { return true; }
  Layout accepts(int) const override { return Layout::repeated_rows; }
  bool maps_rows_of(int) const override { return true; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Formula formula;
};

// The kernels, for ops that finish their results with them. `b` may be absent, and `out` may be `a`.
namespace cpu {
void apply(const Elementwise::Formula& formula, const float* a, const float* b, float* out, int64_t count);
}
namespace cuda {
void apply(const Elementwise::Formula& formula, const TensorView& a, const TensorView& b, const TensorView& out,
           const Context& context);
}

}  // namespace weft
