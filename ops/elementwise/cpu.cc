// Elementwise formulas on the CPU, a few vector registers at a time.
#include <algorithm>
#include <numbers>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/elementwise/op.h"

namespace weft {
namespace {

using cpu::Lanes;

struct LaneMath {
  static Lanes abs(const Lanes& x) { return x.abs(); }
  static Lanes exp2(const Lanes& x) { return (x * std::numbers::ln2_v<float>).exp(); }
  static Lanes reciprocal(const Lanes& x) { return x.inverse(); }
  static Lanes step(const Lanes& x) { return (x > 0).cast<float>(); }
  static Lanes tanh(const Lanes& x) { return x.tanh(); }
};

/// The last elements go through the same lanes as the others, so a result does not depend on its place in a row.
template <bool Slope>
[[gnu::flatten]] void activate(Activation activation, const float* in, float* out, int64_t count) {
  constexpr int registers = 2;
  constexpr int64_t chunk = registers * Lanes::SizeAtCompileTime;
  Lanes values[registers] = {Lanes::Zero(), Lanes::Zero()};
  const auto run = [&](int64_t first, int64_t size) {
    std::memcpy(static_cast<void*>(values), in + first, size * sizeof(float));
    activate_all<LaneMath, Slope>(activation, values);
    std::memcpy(out + first, values, size * sizeof(float));
  };
  int64_t first = 0;
  for (; first + chunk <= count; first += chunk) run(first, chunk);
  if (first < count) run(first, count - first);
}

}  // namespace

void cpu::apply(const Elementwise::Formula& formula, const float* a, const float* b, float* out, int64_t count) {
  if (formula.activation != Activation::none) {
    (formula.slope ? activate<true> : activate<false>)(formula.activation, a, out, count);
    a = out;
  }
  const auto scaled = formula.factor * array(a, count);
  switch (formula.combine) {
    case Combine::none: array(out, count) = scaled; break;
    case Combine::add: array(out, count) = scaled + array(b, count); break;
    case Combine::multiply: array(out, count) = scaled * array(b, count); break;
  }
}

Kernel Elementwise::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const Rows<float> a = operands.inputs[0], b = operands.inputs[1], out = operands.outputs[0];
    const int64_t width = operands.outputs[0].width();
    operands.context.pool().for_ranges(operands.outputs[0].rows(), cpu::rows_per_task(width),
                                       [&](int64_t begin, int64_t end) {
                                         for (int64_t row = begin; row < end; ++row)
                                           cpu::apply(formula, a[row], b ? b[row] : nullptr, out[row], width);
                                       });
  });
}

}  // namespace weft
