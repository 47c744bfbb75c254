// Finds the gates, norms and rotary embeddings that a matmul can take in.
#include <algorithm>

#include "weft/graph/rewrite.h"
#include "weft/ops/matmul/fused.h"

#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/views.h"
#include "weft/ops/rotary/op.h"

namespace weft {
namespace {

bool is_constant_or_absent(Variable variable) { return !variable || variable.is_constant(); }

/// `node` as a fused product, if it is one of those that inference runs on tensor cores.
std::optional<FusedMatmul> as_fused(const Node& node) {
  const auto* matmul = node.as<Matmul>();
  const auto* fused = node.as<FusedMatmul>();
  if ((!matmul && !fused) || node.inputs[Matmul::x].dtype() == f32 || !node.inputs[Matmul::weight].is_constant() ||
      !is_constant_or_absent(node.inputs[Matmul::bias]) || node.inputs[Matmul::residual])
    return std::nullopt;
  return fused ? *fused : FusedMatmul(*matmul);
}

/// The variable of which `part` is the first or the second half of each row, if `part` has a single reader.
Variable whole_of(Variable part, int half) {
  const std::optional<Columns> columns = absorbable<ViewOp>(part) ? columns_of(part) : std::nullopt;
  return columns && columns->begin == half * part.width() && columns->whole.width() == 2 * part.width() ? columns->whole
                                                                                                        : Variable();
}

}  // namespace

/// activation(x W) * (x V), once W and V are stacked.
bool fuse_gate(Graph& graph, const Node& node) {
  const auto* gate = node.as<Elementwise>();
  if (!gate || gate->formula != Elementwise::Formula{gate->formula.activation, 1, Combine::multiply}) return false;
  const Variable product = whole_of(node.inputs[0], 0);
  if (!product || product != whole_of(node.inputs[1], 1) || product.users().size() != 2 || product.is_output() ||
      product.dtype() == f32 || !product.producer())
    return false;
  std::optional<FusedMatmul> fused = as_fused(*product.producer());
  if (!fused || fused->norm || fused->gate || fused->matmul.activation != Activation::none) return false;
  fused->gate = *gate;
  std::vector<Variable> inputs = product.producer()->inputs;
  inputs.resize(FusedMatmul::shift + 1);
  graph.replace(node.outputs[0], graph.add<FusedMatmul>(inputs, *fused));
  return true;
}

/// The first matmul that reads a norm computes it, for itself and for any other reader.
bool fuse_norm_into_matmul(Graph& graph, const Node& node) {
  const auto* norm = node.as<Norm>();
  if (!norm || norm->formula.kind == NormFormula::Kind::unit || node.outputs.size() != 1) return false;
  const Variable normalized = node.outputs[0], scale = node.inputs[Norm::scale], shift = node.inputs[Norm::shift];
  if (!is_constant_or_absent(scale) || !is_constant_or_absent(shift)) return false;
  const auto reader = std::ranges::find_if(normalized.users(), [](const Node* user) {
    const std::optional<FusedMatmul> fused = as_fused(*user);
    return fused && !fused->norm;
  });
  if (reader == normalized.users().end()) return false;

  const Node& matmul = **reader;
  const auto fused = std::make_shared<FusedMatmul>(as_fused(matmul).value());
  fused->norm = *norm;
  fused->keeps_normalized = normalized.users().size() > 1 || normalized.is_output();
  const std::vector<Variable> outputs = graph.add(
      fused, {node.inputs[Norm::x], matmul.inputs[Matmul::weight], matmul.inputs[Matmul::bias], {}, scale, shift});
  graph.replace(matmul.outputs[0], outputs[0]);
  if (fused->keeps_normalized) graph.replace(normalized, outputs[1]);
  return true;
}

/// The product that makes queries, keys and values turns the first two, if nothing else reads them as they were.
bool fuse_rotary_into_matmul(Graph& graph, const Node& node) {
  const auto* rotary = node.as<Rotary>();
  if (!rotary || !absorbable<ViewOp>(node.inputs[Rotary::x])) return false;
  const std::optional<Columns> turned = columns_of(node.inputs[Rotary::x]);
  const Node* product = turned && turned->begin == 0 ? turned->whole.producer() : nullptr;
  const auto* op = product ? product->as<FusedMatmul>() : nullptr;
  if (!op || !op->norm || op->gate || op->turned || op->matmul.activation != Activation::none) return false;
  const Variable result = product->outputs[0];
  const auto leaves_them = [&](const Node* user) {
    const std::optional<Columns> read = columns_of(user->outputs[0]);
    return user->outputs[0] == node.inputs[Rotary::x] || (read && read->begin >= turned->end);
  };
  if (result != turned->whole || result.dtype() == f32 || result.is_output() ||
      !std::ranges::all_of(result.users(), leaves_them) || depends_on(node.inputs[Rotary::positions], *product) ||
      depends_on(node.inputs[Rotary::frequencies], *product))
    return false;

  const auto fused = std::make_shared<FusedMatmul>(*op);
  fused->turned = {rotary->options, turned->end};
  std::vector<Variable> inputs = product->inputs;
  inputs.insert(inputs.end(), {node.inputs[Rotary::positions], node.inputs[Rotary::frequencies]});
  const std::vector<Variable> outputs = graph.add(fused, inputs);
  graph.replace(node.outputs[0], slice(outputs[0], -1, 0, turned->end));
  for (size_t i = 0; i < outputs.size(); ++i) graph.replace(product->outputs[i], outputs[i]);
  return true;
}

}  // namespace weft
