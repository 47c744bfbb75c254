// Chooses the products to quantize. Every program of a model must choose alike, or it would keep both forms of a
// weight, so the rules look at widths and neighbours, and never at the number of rows.
#include <set>

#include "weft/graph/rewrite.h"
#include "weft/ops/attention/op.h"
#include "weft/ops/indexing/op.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/matmul/packed.h"
#include "weft/ops/quantize/op.h"
#include "weft/ops/quantize/quantize.h"
#include "weft/ops/rotary/op.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

/// The heads of narrow models stay as they are: in int8, GPT-2's alone costs 6% of perplexity.
constexpr int64_t least_int8_head_depth = 2048;
/// With fewer features, a pass that only codes `x` costs about what fp8 saves.
constexpr int64_t least_features_for_a_pass = 1024;
/// A decoder's first layers make its few very large activations. In fp8, three of GPT-2's cost as much as six others.
constexpr int exact_decoder_layers = 3;

bool is_product(const Node& node) { return node.as<Matmul>() || node.as<FusedMatmul>(); }

/// Whether the result of `start` comes to a node that `is_goal`, by way of nodes that it `passes`.
bool reaches(const Node& start, bool (*is_goal)(const Node&), bool (*passes)(const Node&)) {
  std::set<const Node*> seen;
  for (std::vector<const Node*> open{&start}; !open.empty();) {
    const Variable result = open.back()->outputs[0];
    open.pop_back();
    for (const Node* user : result.users()) {
      if (is_goal(*user)) return true;
      if (passes(*user) && seen.insert(user).second) open.push_back(user);
    }
  }
  return false;
}

/// A product that ends a model, so that no later layer evens its errors out.
bool is_head(const Node& product) {
  const auto is_layer = [](const Node& node) {
    return is_product(node) || node.as<QuantizedMatmul>() || node.as<PackedMatmul>() || node.as<Norm>() ||
           node.as<Scatter>();
  };
  return !product.inputs[Matmul::residual] && !reaches(product, is_layer, [](const Node&) { return true; });
}

bool attends_causally(const Node& node) {
  const auto* packed = node.as<PackedAttention>();
  return packed ? packed->causal : node.as<CachedAttention>() != nullptr;
}

/// A decoder's queries, keys and values. In fp8 they cost GPT-2 more accuracy than all its MLPs do.
bool feeds_decoder_attention(const Node& product) {
  const auto attends_or_caches = [](const Node& node) {
    const bool is_cross = node.as<PackedAttention>() &&
                          node.inputs[PackedAttention::query_spans] != node.inputs[PackedAttention::key_spans];
    return is_cross || attends_causally(node) || node.as<Scatter>();
  };
  const auto prepares = [](const Node& node) { return node.as<ViewOp>() || node.as<Rotary>(); };
  return !product.inputs[Matmul::residual] && reaches(product, attends_or_caches, prepares);
}

/// Whether the result of `product` depends on a few causal attentions, but on no more.
bool is_early_in_decoder(const Node& product) {
  std::set<const Node*> seen;
  int layers = 0;
  for (std::vector<const Node*> open{&product}; !open.empty() && layers <= exact_decoder_layers;) {
    const Node& node = *open.back();
    open.pop_back();
    layers += attends_causally(node);
    for (const Variable input : node.inputs)
      if (input && input.producer() && seen.insert(input.producer()).second) open.push_back(input.producer());
  }
  return layers > 0 && layers <= exact_decoder_layers;
}

bool has_codable_weight(const Node& product) {
  const Variable weight = product.inputs[Matmul::weight], bias = product.inputs[Matmul::bias];
  return weight.is_constant() && weight.width() % code_alignment == 0 && (!bias || bias.is_constant());
}

Variable coded(Variable x, DType codes) { return x.graph().add<Quantize>({x, {}, {}}, codes); }

bool code_weight_in_int8(Graph& graph, const Node& node) {
  if (!suits_int8(node)) return false;
  std::vector<Variable> inputs = node.inputs;
  const Variable weight = inputs[Matmul::weight];
  inputs[Matmul::weight] = coded(weight, int8_codes);
  const auto outputs = graph.add(std::make_shared<QuantizedMatmul>(node.op, int8_codes, weight.dtype()), inputs);
  for (size_t i = 0; i < outputs.size(); ++i) graph.replace(node.outputs[i], outputs[i]);
  return true;
}

bool suits_fp8(const Node& node) {
  const Variable result = node.outputs[0];
  return node.as<Matmul>() && has_codable_weight(node) && result.width() % code_alignment == 0 &&
         result.dtype() == node.inputs[Matmul::x].dtype() && !is_head(node) && !feeds_decoder_attention(node) &&
         !is_early_in_decoder(node);
}

/// The second product of an MLP, if it alone reads the activated result of `first`, and can do so in fp8.
const Node* second_of_pair(const Node& first) {
  const Variable hidden = first.outputs[0];
  if (!keeps_within_reach(first.as<Matmul>()->activation) || first.inputs[Matmul::residual] ||
      !absorbable<Matmul>(hidden))
    return nullptr;
  const Node* second = hidden.users()[0];
  const bool suits =
      suits_fp8(*second) && second->inputs[Matmul::x] == hidden && second->as<Matmul>()->activation == Activation::none;
  return suits ? second : nullptr;
}

/// The result of `node`, given the codes of its `x`. One with an activation is coded too.
Variable multiply_codes(Graph& graph, const Node& node, Variable x) {
  const Matmul& op = *node.as<Matmul>();
  const Variable weight = coded(node.inputs[Matmul::weight], fp8_codes), bias = node.inputs[Matmul::bias];
  if (op.activation == Activation::none)
    return graph.add<QuantizedMatmul>({x, weight, bias, node.inputs[Matmul::residual]}, node.op, fp8_codes, op.dtype);
  const Variable wide_bias = bias ? cast(bias, f32) : bias, reach = graph.add<FindReach>({weight, wide_bias});
  return graph.add<QuantizedMatmul>({x, weight, wide_bias, {}, reach}, std::make_shared<Matmul>(f32, op.activation),
                                    fp8_codes, op.dtype, true);
}

bool multiply_in_fp8(Graph& graph, const Node& node) {
  if (!suits_fp8(node)) return false;
  const Variable x = node.inputs[Matmul::x];
  const bool follows_norm = x.producer() && x.producer()->as<Norm>() && x == x.producer()->outputs[0];
  if (!follows_norm && node.outputs[0].width() < least_features_for_a_pass) return false;
  const Node* last = node.as<Matmul>()->activation == Activation::none ? &node : second_of_pair(node);
  if (!last) return false;
  Variable result = multiply_codes(graph, node, coded(x, fp8_codes));
  graph.edit_at(last);
  if (last != &node) result = multiply_codes(graph, *last, result);
  graph.replace(last->outputs[0], result);
  return true;
}

bool fuse_norm_into_coding(Graph& graph, const Node& node) {
  const auto* op = node.as<Quantize>();
  if (!op || op->norm) return false;
  const Variable normalized = node.inputs[Norm::x];
  const Node* norm = normalized.producer();
  if (!norm || !norm->as<Norm>() || norm->outputs.size() != 1) return false;
  const auto fused = std::make_shared<Quantize>(*op);
  fused->norm = *norm->as<Norm>();
  fused->keeps_normalized = !absorbable<Norm>(normalized);
  const auto outputs = graph.add(fused, {norm->inputs[Norm::x], norm->inputs[Norm::scale], norm->inputs[Norm::shift]});
  graph.replace(node.outputs[0], outputs[0]);
  if (fused->keeps_normalized) graph.replace(normalized, outputs[1]);
  return true;
}

}  // namespace

bool suits_int8(const Node& node) {
  return is_product(node) && has_codable_weight(node) &&
         (node.inputs[Matmul::weight].width() >= least_int8_head_depth || !is_head(node));
}

void require_support(const Context& context, Quantization kind) {
  if (kind != Quantization::fp8 || !context.device().is_cuda()) return;
  const int capability = context.gpu().capability;
  require(capability == 90, "fp8 needs a Hopper GPU, of compute capability 9.0, but {} has {}.{}; int8 runs on any",
          context.device(), capability / 10, capability % 10);
}

void quantize_to_fp8(Graph& graph) {
  rewrite(graph, {multiply_in_fp8});
  rewrite(graph, {fuse_norm_into_coding});
}

void quantize_to_int8(Graph& graph) { rewrite(graph, {code_weight_in_int8}); }

}  // namespace weft
