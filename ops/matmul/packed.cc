// Finds the weights to pack, and the type in which to keep each.
#include "weft/ops/matmul/packed.h"

#include "weft/graph/rewrite.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/matmul/kernels.h"
#include "weft/ops/quantize/quantize.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

/// Packs `weight` from as far back as a PackWeight can read: before a transposition, and before a conversion.
Variable strips_of(Variable weight, DType stored) {
  const Node* view = weight.producer() && weight.producer()->as<ViewOp>() ? weight.producer() : nullptr;
  const bool transposed = view && transpose(weight) == view->inputs[0];
  const Variable matrix = transposed ? view->inputs[0] : weight;
  const auto packing = std::make_shared<PackWeight>(weight.shape()[0].size, weight.width(), transposed, stored);
  if (const StoredMatrix* source = as_stored(matrix)) packing->source = *source;
  return weight.graph().add(packing, packing->source ? matrix.producer()->inputs : std::vector{matrix})[0];
}

/// `choose(type)` gives the type in which to keep a weight of that type.
bool pack_as(Graph& graph, const Node& node, DType (*choose)(DType)) {
  if (!node.as<Matmul>() || !node.inputs[Matmul::weight].is_constant()) return false;
  const Variable weight = narrowest(node.inputs[Matmul::weight]);
  const DType stored = choose(weight.dtype());
  std::vector<Variable> inputs = node.inputs;
  inputs[Matmul::weight] = strips_of(weight, stored);
  if (Variable& bias = inputs[Matmul::bias]) bias = cast(bias, f32);
  graph.replace(node.outputs[0], graph.add<PackedMatmul>(inputs, *node.as<Matmul>(), weight.shape()[0].size, stored));
  return true;
}

bool pack(Graph& graph, const Node& node) {
  return pack_as(graph, node, [](DType type) { return type; });
}

bool pack_in_int8(Graph& graph, const Node& node) {
  return suits_int8(node) && pack_as(graph, node, [](DType) { return DType::i8; });
}

/// For what int8 leaves. A head in float32 would be most of what a small decoder reads.
bool pack_in_16_bits(Graph& graph, const Node& node) {
  return pack_as(graph, node, [](DType type) { return type == f32 ? f16 : type; });
}

int64_t bytes_per_feature(int64_t depth, DType stored) {
  return depth * size_of(stored) + (stored == DType::i8 ? sizeof(float) : 0);
}

}  // namespace

std::string PackWeight::recipe() const {
  return fmt::format("{}({}, {}, {})", name(), stored, transposed, source ? source->recipe() : "");
}

std::vector<Type> PackWeight::infer(std::span<const Variable>) const {
  return {{DType::u8, {ceil_div(features, cpu::strip_width), bytes_per_feature(depth, stored) * cpu::strip_width}}};
}

Cost PackedMatmul::cost(const Operands& operands) const {
  const TensorView& x = operands.inputs[Matmul::x];
  const int64_t padding = round_up(features, cpu::strip_width) - features;
  return {2.0 * x.elements() * features,
          Op::cost(operands).bytes - 1.0 * padding * bytes_per_feature(x.width(), stored),
          stored == DType::i8 ? stored : f32};
}

void pack_weights(Graph& graph, Quantization quantize) {
  if (quantize == Quantization::int8_weights) quantize_to_int8(graph);
  if (quantize == Quantization::int8) rewrite(graph, {pack_in_int8});
  rewrite(graph, {quantize == Quantization::int8 ? pack_in_16_bits : pack});
}

}  // namespace weft
