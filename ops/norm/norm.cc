// The arguments of the norms.
#include "weft/ops/norm/norm.h"

#include <algorithm>
#include <cfloat>

#include "weft/ops/checks.h"
#include "weft/ops/norm/op.h"

namespace weft {
namespace {

using Kind = NormFormula::Kind;

std::string_view name_of(Kind kind) {
  return kind == Kind::layer ? "layer_norm" : kind == Kind::rms ? "rms_norm" : "unit_norm";
}

Variable norm(Variable x, Variable scale, Variable shift, NormFormula formula) {
  const std::string_view op = name_of(formula.kind);
  require_floats(op, x);
  require(formula.eps >= 0, "{}: eps is {}, but cannot be negative", op, formula.eps);
  require_type(op, "the scale", scale, {x.dtype(), {x.width()}});
  require_type(op, "the shift", shift, {x.dtype(), {x.width()}});
  formula.eps = std::max(formula.eps, FLT_MIN);  // A spare row of zeros must stay finite.
  return x.graph().add<Norm>({x, scale, shift, {}}, formula);
}

}  // namespace

std::string Norm::name() const { return fmt::format("{}({})", name_of(formula.kind), formula.eps); }

std::vector<Variable> Norm::gradient(const Backward& backward) const {
  const auto& in = backward.inputs;
  if (in[residual]) return {};
  const auto op = std::make_shared<NormGradient>(formula, backward.wanted[scale] || backward.wanted[shift]);
  return in[x].graph().add(op, {in[x], in[scale], backward.gradients[0], {}});
}

Variable layer_norm(Variable x, Variable scale, Variable shift, float eps) {
  return norm(x, scale, shift, {Kind::layer, eps});
}
Variable rms_norm(Variable x, Variable scale, float eps) { return norm(x, scale, {}, {Kind::rms, eps}); }
Variable unit_norm(Variable x, float eps) { return norm(x, {}, {}, {Kind::unit, eps}); }

}  // namespace weft
