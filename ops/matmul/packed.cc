// Finds the weights to pack, and the type in which to keep each.
#include "weft/ops/matmul/packed.h"

#include "weft/graph/rewrite.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/matmul/kernels.h"
#include "weft/ops/quantize/quantize.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

bool pack_as(Graph& graph, const Node& node, DType stored) {
  const Variable weight = node.inputs[Matmul::weight];
  if (!weight.is_constant()) return false;
  const Node* view = weight.producer() && weight.producer()->as<ViewOp>() ? weight.producer() : nullptr;
  const bool transposed = view && transpose(weight) == view->inputs[0];

  std::vector<Variable> inputs = node.inputs;
  inputs[Matmul::weight] = graph.add<PackWeight>({transposed ? view->inputs[0] : weight}, stored, transposed);
  if (Variable& bias = inputs[Matmul::bias]) bias = cast(bias, f32);
  graph.replace(node.outputs[0], graph.add<PackedMatmul>(inputs, *node.as<Matmul>(), weight.shape()[0].size, stored));
  return true;
}

bool pack(Graph& graph, const Node& node) {
  return node.as<Matmul>() && pack_as(graph, node, node.inputs[Matmul::weight].dtype());
}

bool pack_in_int8(Graph& graph, const Node& node) {
  return node.as<Matmul>() && suits_int8(node) && pack_as(graph, node, DType::i8);
}

/// For what int8 leaves. A head in float32 would be most of what a small decoder reads.
bool pack_in_16_bits(Graph& graph, const Node& node) {
  return node.as<Matmul>() && pack_as(graph, node, node.inputs[Matmul::weight].dtype() == bf16 ? bf16 : f16);
}

}  // namespace

std::string PackWeight::name() const { return fmt::format("strips({}{})", stored, transposed ? ", transposed" : ""); }

std::vector<Type> PackWeight::infer(std::span<const Variable> inputs) const {
  const int64_t features = inputs[0].shape()[transposed].size, depth = inputs[0].shape()[!transposed].size;
  const int64_t bytes_per_feature = depth * size_of(stored) + (stored == DType::i8 ? sizeof(float) : 0);
  return {{DType::u8, {ceil_div(features, cpu::strip_width), bytes_per_feature * cpu::strip_width}}};
}

Cost PackedMatmul::cost(const Operands& operands) const {
  return {2.0 * operands.inputs[Matmul::x].elements() * features, Op::cost(operands).bytes,
          stored == DType::i8 ? stored : f32};
}

void pack_weights(Graph& graph, Quantization quantize) {
  if (quantize == Quantization::int8_weights) quantize_to_int8(graph);
  if (quantize == Quantization::int8) rewrite(graph, {pack_in_int8});
  rewrite(graph, {quantize == Quantization::int8 ? pack_in_16_bits : pack});
}

}  // namespace weft
