// Finds the gathers that can be fused, and runs them on the CPU.
#include "weft/ops/indexing/fused_gather.h"

#include <algorithm>
#include <array>

#include "weft/graph/rewrite.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/indexing/op.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

bool gathers_embeddings(const Node* node) {
  return node && node->as<Gather>() && !node->outputs[0].is_constant() && node->outputs[0].dtype() != i32 &&
         node->inputs[Gather::table].shape().rank() == 2 && node->inputs[Gather::indices].shape().rank() == 1;
}

std::byte* row_of(const TensorView& table, int64_t index) {
  require(0 <= index && index < table.shape[0], "gather: index {} is outside a table of {} rows", index,
          table.shape[0]);
  return static_cast<std::byte*>(table.data) + index * table.strides[0] * size_of(table.dtype);
}

}  // namespace

std::string FusedGather::name() const { return factor == 1 ? "fused_gather" : fmt::format("fused_gather({})", factor); }

bool fuse_sum_of_gathers(Graph& graph, const Node& node) {
  const auto* sum = node.as<Elementwise>();
  if (!sum || sum->formula != Elementwise::Formula{.factor = sum->formula.factor, .combine = Combine::add})
    return false;
  const Node *first = absorbable<Gather>(node.inputs[0]), *second = absorbable<Gather>(node.inputs[1]);
  if (!gathers_embeddings(first) || !gathers_embeddings(second)) return false;
  const auto &own = first->inputs, &added = second->inputs;
  graph.replace(node.outputs[0],
                graph.add<FusedGather>(
                    {own[Gather::table], own[Gather::indices], {}, added[Gather::table], added[Gather::indices]},
                    sum->formula.factor));
  return true;
}

bool fuse_gathered_indices(Graph& graph, const Node& node) {
  static_assert(+FusedGather::table == +Gather::table && +FusedGather::indices == +Gather::indices);
  const auto* fused = node.as<FusedGather>();
  if (fused ? bool(node.inputs[FusedGather::list]) : !gathers_embeddings(&node)) return false;
  const Node* listed = absorbable<Gather>(node.inputs[FusedGather::indices]);
  if (!listed || listed->inputs[Gather::table].shape().rank() != 1) return false;
  std::vector<Variable> inputs = node.inputs;
  inputs.resize(FusedGather::added_indices + 1);
  inputs[FusedGather::indices] = listed->inputs[Gather::indices];
  inputs[FusedGather::list] = listed->inputs[Gather::table];
  graph.replace(node.outputs[0], graph.add<FusedGather>(inputs, fused ? fused->factor : 1.0f));
  return true;
}

Cost FusedGather::cost(const Operands& operands) const {
  return {.bytes = (operands.inputs[added_table].data ? 3.0 : 2.0) * operands.outputs[0].bytes()};
}

Kernel FusedGather::bind_cpu(const Operands&) const {
  return {[this](const Operands& operands) {
    const auto& in = operands.inputs;
    const TensorView& out = operands.outputs[0];
    const auto index = [&](Input input, int64_t place) {
      return *reinterpret_cast<int32_t*>(row_of(in[input], place));
    };
    constexpr int64_t chunk = 256;
    std::array<float, chunk> own, added{};
    for (int64_t row = 0; row < out.rows(); ++row) {
      const std::byte* from = row_of(in[table], in[list].data ? index(list, index(indices, row)) : index(indices, row));
      const std::byte* more = in[added_table].data ? row_of(in[added_table], index(added_indices, row)) : nullptr;
      for (int64_t column = 0; column < out.width(); column += chunk) {
        const int64_t count = std::min(chunk, out.width() - column), offset = column * size_of(out.dtype);
        convert(from + offset, out.dtype, own.data(), f32, count);
        if (more) convert(more + offset, out.dtype, added.data(), f32, count);
        for (int64_t i = 0; i < count; ++i) own[i] = factor * own[i] + added[i];
        convert(own.data(), f32, row_of(out, row) + offset, out.dtype, count);
      }
    }
  }};
}

}  // namespace weft
