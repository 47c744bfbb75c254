// The view that asks for exact sizes.
#include "weft/ops/layout/spare_rows.h"

#include "weft/graph/stored_op.h"

namespace weft {
namespace {

struct Exact : ViewOp {
  std::string name() const override { return "exact"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[0].type()}; }
  std::vector<Variable> gradient(const Backward& backward) const override { return {backward.gradients[0]}; }
  std::optional<TensorView> view(const TensorView& input, const Shape&) const override { return input; }
  bool needs_exact_sizes() const override { return true; }
};

const StoredOp& stored =
    StoredOp::define<Exact>("exact", [](const StoredNode& node) { return node.graph.add<Exact>({node[0]}); });

}  // namespace

Variable without_spare_rows(Variable x) {
  return x.shape().fixed() || (x.producer() && x.producer()->as<Exact>()) ? x : x.graph().add<Exact>({x});
}

Variable with_zeros_in_spare_rows(Variable x) { return !x || x.role() == Role::input ? x : without_spare_rows(x); }

}  // namespace weft
