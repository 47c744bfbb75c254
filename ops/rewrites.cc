// Each rule, and the order in which they apply.
#include "weft/ops/rewrites.h"

#include <algorithm>

#include "weft/graph/rewrite.h"
#include "weft/ops/cpu/stored_weights.h"
#include "weft/ops/dropout/op.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/group_norm/op.h"
#include "weft/ops/indexing/fused_gather.h"
#include "weft/ops/indexing/op.h"
#include "weft/ops/layout/cast.h"
#include "weft/ops/layout/views.h"
#include "weft/ops/loss/op.h"
#include "weft/ops/matmul/activation_matmul.h"
#include "weft/ops/matmul/fused.h"
#include "weft/ops/matmul/packed.h"
#include "weft/ops/norm/gradient.h"
#include "weft/ops/ops.h"
#include "weft/ops/quantize/quantize.h"
#include "weft/ops/rotary/op.h"
#include "weft/ops/training/bias_gradients.h"

namespace weft {
namespace {

using Formula = Elementwise::Formula;

bool is_addition(const Node* node) {
  const auto* op = node ? node->as<Elementwise>() : nullptr;
  return op && op->formula == Formula{.combine = Combine::add};
}

/// The matmul that alone makes `variable`, if nothing has yet been fused behind its activation.
const Node* open_matmul(Variable variable) {
  const Node* node = absorbable<Matmul>(variable);
  return node && !node->inputs[Matmul::residual] && variable.dtype() == node->inputs[Matmul::x].dtype() ? node
                                                                                                        : nullptr;
}

bool has_activation(const Node& matmul) { return matmul.as<Matmul>()->activation != Activation::none; }

/// Whether it is a dropout that has a gradient already, or is one. The two must number their rows alike.
bool shares_its_mask(const Node& node) {
  const auto* op = node.as<Dropout>();
  return op && std::ranges::any_of(node.inputs[Dropout::key].users(), [&](const Node* other) {
           return other != &node && other->as<Dropout>() && other->as<Dropout>()->site.salt == op->site.salt;
         });
}

/// select_rows(f(x)) is f(select_rows(x)): the last layer computes only the rows that a head reads.
bool select_rows_early(Graph& graph, const Node& node) {
  const Variable result = node.outputs[0];
  const std::vector<const Node*>& users = result.users();
  if (node.outputs.size() != 1 || result.is_output() || result.shape().rank() != 2 || users.empty()) return false;
  const auto selects_same_rows = [&](const Node* user) {
    const auto* gather = user->as<Gather>();
    return gather && gather->selects && user->inputs[Gather::indices] == users[0]->inputs[Gather::indices];
  };
  if (!std::ranges::all_of(users, selects_same_rows) || shares_its_mask(node)) return false;

  std::vector<Variable> inputs = node.inputs;
  for (int i = 0; i < std::ssize(inputs); ++i)
    if (inputs[i] && node.op->maps_rows_of(i)) inputs[i] = select_rows(inputs[i], users[0]->inputs[Gather::indices]);
  if (inputs == node.inputs) return false;
  const Variable selected = graph.add(node.op, inputs)[0];
  for (const Node* user : std::vector(users)) graph.replace(user->outputs[0], selected);  // Each leaves the list.
  return true;
}

/// x W + b, with one row b for all, is a matmul with a bias.
bool fuse_bias(Graph& graph, const Node& node) {
  for (int side = 0; is_addition(&node) && side < 2; ++side) {
    const Node* matmul = open_matmul(node.inputs[side]);
    const Variable bias = source_of_broadcast(node.inputs[1 - side]);
    if (!matmul || matmul->inputs[Matmul::bias] || has_activation(*matmul) || !bias ||
        bias.shape() != Dims{node.outputs[0].width()})
      continue;
    graph.replace(node.outputs[0], linear(matmul->inputs[Matmul::x], matmul->inputs[Matmul::weight], bias));
    return true;
  }
  return false;
}

/// (x W + b) s, with one constant row s for all, is x (W s) + b s: a layer scale costs nothing.
bool fold_scale(Graph& graph, const Node& node) {
  const auto* op = node.as<Elementwise>();
  for (int side = 0; op && op->formula == Formula{.combine = Combine::multiply} && side < 2; ++side) {
    const Node* matmul = open_matmul(node.inputs[side]);
    const Variable factors = source_of_broadcast(node.inputs[1 - side]);
    if (!matmul || has_activation(*matmul) || !factors || factors.shape() != Dims{node.outputs[0].width()}) continue;
    const Variable weight = matmul->inputs[Matmul::weight], bias = matmul->inputs[Matmul::bias];
    if (!factors.is_constant() || !weight.is_constant() || (bias && !bias.is_constant())) continue;
    if (const StoredMatrix* stored = as_stored(weight);
        stored && size_of(stored->values.dtype) < size_of(stored->dtype))
      continue;  // It would no longer fit its 16 bits.
    graph.replace(node.outputs[0], linear(matmul->inputs[Matmul::x], weight * reshape(factors, {-1, 1}),
                                          bias ? bias * factors : Variable()));
    return true;
  }
  return false;
}

/// Matmuls of one input, such as Q, K and V, are one matmul by their stacked weights, and slices of its result.
bool merge_siblings(Graph& graph, const Node& node) {
  if (!node.as<Matmul>()) return false;
  const Variable x = node.inputs[Matmul::x];
  // Constants stack once, and parameters that learn lie side by side. A mixture would be copied at every step.
  const bool constant = node.inputs[Matmul::weight].is_constant();
  const auto stacks = [&](Variable part) {
    return constant ? part.is_constant() : !part.is_constant() && part.role() == Role::parameter;
  };
  const auto mergeable = [&](const Node* other) {
    const auto* op = other->as<Matmul>();
    if (!op || other->inputs[Matmul::x] != x || !stacks(other->inputs[Matmul::weight])) return false;
    const Variable bias = other->inputs[Matmul::bias];
    // The slices stay aligned for wide loads.
    return (!bias || stacks(bias)) && !bias == !node.inputs[Matmul::bias] &&
           other->outputs[0].width() % op->row_alignment() == 0;
  };
  std::vector<const Node*> siblings;
  std::ranges::copy_if(x.users(), std::back_inserter(siblings), mergeable);
  if (siblings.size() < 2 || !mergeable(&node)) return false;
  std::ranges::sort(siblings, {}, &Node::place);  // So that every graph of a model asks for the same stack.

  std::vector<Variable> weights, biases;
  std::vector<int64_t> widths;
  for (const Node* sibling : siblings) {
    weights.push_back(sibling->inputs[Matmul::weight]);
    biases.push_back(sibling->inputs[Matmul::bias]);
    widths.push_back(sibling->outputs[0].width());
  }
  const auto parts = split(linear(x, concat(weights, 0), biases[0] ? concat(biases, 0) : Variable()), -1, widths);
  for (size_t i = 0; i < siblings.size(); ++i) graph.replace(siblings[i]->outputs[0], parts[i]);
  return true;
}

bool fuse_activation(Graph& graph, const Node& node) {
  const auto* op = node.as<Elementwise>();
  if (!op || op->formula != Formula{.activation = op->formula.activation}) return false;
  const Node* matmul = open_matmul(node.inputs[0]);
  if (!matmul || has_activation(*matmul)) return false;
  graph.replace(node.outputs[0], graph.add<Matmul>(matmul->inputs, node.outputs[0].dtype(), op->formula.activation));
  return true;
}

/// The kernels of matmuls, dropouts and norms' gradients can each add one more tensor to their result.
bool fuse_residual(Graph& graph, const Node& node) {
  const auto fuse_into = [&](const Node* producer, int slot, int side) {
    if (!producer || producer->inputs[slot] || producer->outputs[0] != node.inputs[side]) return false;
    if (producer->outputs.size() > 1 && depends_on(node.inputs[1 - side], *producer)) return false;
    std::vector<Variable> inputs = producer->inputs;
    inputs[slot] = node.inputs[1 - side];
    const std::vector<Variable> outputs = graph.add(producer->op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      graph.replace(i == 0 ? node.outputs[0] : producer->outputs[i], outputs[i]);
    return true;
  };
  for (int side = 0; is_addition(&node) && side < 2; ++side) {
    const Variable term = node.inputs[side];
    if (fuse_into(open_matmul(term), Matmul::residual, side) ||
        fuse_into(absorbable<Dropout>(term), Dropout::residual, side) ||
        fuse_into(absorbable<NormGradient>(term), NormGradient::addend, side))
      return true;
  }
  return false;
}

/// The loss makes its own logits, a chunk at a time.
bool fuse_projection_into_loss(Graph& graph, const Node& node) {
  if (!node.as<Loss>() || node.inputs[Loss::projection] || node.outputs.size() > Loss::of_x) return false;
  const Node* cast = node.inputs[Loss::x].dtype() == f32 ? absorbable<Cast>(node.inputs[Loss::x]) : nullptr;
  const Node* matmul = open_matmul((cast ? cast : &node)->inputs[0]);
  if (!matmul || has_activation(*matmul)) return false;
  const auto& in = matmul->inputs;
  const auto outputs = graph.add(node.op, {in[Matmul::x], node.inputs[Loss::labels], node.inputs[Loss::weights],
                                           in[Matmul::weight], in[Matmul::bias]});
  for (size_t i = 0; i < outputs.size(); ++i) graph.replace(node.outputs[i], outputs[i]);
  return true;
}

/// The pass that finds a loss's gradients finds the loss too.
bool share_loss_with_gradients(Graph& graph, const Node& node) {
  const auto* op = node.as<Loss>();
  if (!op || op->last_output != Loss::predictions) return false;
  for (const Node* other : node.inputs[Loss::x].users()) {
    const auto* full = other->as<Loss>();
    if (!full || full->last_output == Loss::predictions || full->smoothing != op->smoothing ||
        other->inputs != node.inputs)
      continue;
    for (size_t i = 0; i < node.outputs.size(); ++i) graph.replace(node.outputs[i], other->outputs[i]);
    return true;
  }
  return false;
}

/// Logits are written in float32 straight from the sums.
bool fuse_widening(Graph& graph, const Node& node) {
  const Node* matmul = node.as<Cast>() && node.outputs[0].dtype() == f32 ? open_matmul(node.inputs[0]) : nullptr;
  if (!matmul) return false;
  std::vector<Variable> inputs = matmul->inputs;
  if (inputs[Matmul::bias]) inputs[Matmul::bias] = cast(inputs[Matmul::bias], f32);
  graph.replace(node.outputs[0], graph.add<Matmul>(inputs, f32, matmul->as<Matmul>()->activation));
  return true;
}

/// An activation or a scale moves into the sum or product that reads it: the gate of an MLP, a scaled embedding.
bool fuse_elementwise(Graph& graph, const Node& node) {
  const auto* op = node.as<Elementwise>();
  for (int side = 0; op && op->formula == Formula{.combine = op->formula.combine} && side < 2; ++side) {
    const Node* first = absorbable<Elementwise>(node.inputs[side]);
    if (!first || first->inputs[1] || first->outputs[0].is_constant()) continue;
    Formula joined = first->as<Elementwise>()->formula;
    joined.combine = op->formula.combine;
    graph.replace(node.outputs[0], graph.add<Elementwise>({first->inputs[0], node.inputs[1 - side]}, joined));
    return true;
  }
  return false;
}

/// A norm adds up its own input, where no matmul could. It writes the sum too, for whoever else reads it.
bool fuse_sum_into_norm(Graph& graph, const Node& node) {
  if (!node.as<Norm>() || node.inputs[Norm::residual]) return false;
  const Variable sum = node.inputs[Norm::x], scale = node.inputs[Norm::scale], shift = node.inputs[Norm::shift];
  const auto independent = [](Variable parameter) { return !parameter || parameter.is_constant(); };
  if (!is_addition(sum.producer()) || !independent(scale) || !independent(shift)) return false;
  const std::vector<Variable> terms = sum.producer()->inputs;
  const std::vector<Variable> outputs = graph.add(node.op, {terms[0], scale, shift, terms[1]});
  graph.replace(sum, outputs[1]);
  graph.replace(node.outputs[0], outputs[0]);
  return true;
}

}  // namespace

void fuse_before_gradients(Graph& graph) {
  rewrite(graph, {fuse_bias, fold_scale});
  rewrite(graph, {merge_siblings});
  rewrite(graph, {select_rows_early}, Sweep::backwards);
  rewrite(graph, {share_loss_with_gradients});
  rewrite(graph, {fuse_projection_into_loss});
}

void fuse(Graph& graph, Quantization quantize, bool packs) {
  fuse_before_gradients(graph);
  rewrite(graph, {fuse_activation, fuse_silu_into_group_norm, fuse_residual, fuse_widening});
  rewrite(graph, {fuse_activation_in_training, fuse_dropout_gradient});
  rewrite(graph, {fuse_bias_gradient});
  rewrite(graph, {fuse_elementwise});
  rewrite(graph, {fuse_sum_of_gathers});
  rewrite(graph, {fuse_gathered_indices, fuse_sum_into_norm, merge_rotaries});
  if (quantize == Quantization::fp8) quantize_to_fp8(graph);
  if (packs) return pack_weights(graph, quantize);
  rewrite(graph, {fuse_gate});
  rewrite(graph, {fuse_norm_into_matmul});
  rewrite(graph, {fuse_rotary_into_matmul});
  if (quantize == Quantization::int8 || quantize == Quantization::int8_weights) quantize_to_int8(graph);
}

}  // namespace weft
