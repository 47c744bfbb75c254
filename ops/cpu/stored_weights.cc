// Puts a checkpoint's own tensors into a graph, and moves their conversion to where it costs least.
#include "weft/ops/cpu/stored_weights.h"

#include <algorithm>

#include "weft/graph/rewrite.h"
#include "weft/ops/indexing/op.h"
#include "weft/ops/indexing/range.h"
#include "weft/ops/layout/views.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

bool is_worth_exposing(const Tensor& stored, Variable parameter) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(stored.data) % size_of(stored.dtype) == 0;
  return is_float(stored.dtype) && stored.dtype != DType::f64 && stored.shape.rank() == 2 && stored.contiguous() &&
         !stored.device.is_cuda() && Dims(stored.shape) == parameter.shape() &&
         (stored.dtype != parameter.dtype() || !is_aligned);
}

/// A Gather that converts only the rows that it takes.
struct StoredRows : Op {
  explicit StoredRows(StoredMatrix table) : table(std::move(table)) {}

  std::string name() const override { return "gather"; }
  std::string recipe() const override { return "rows of " + table.recipe(); }
  Cost cost(const Operands& operands) const override { return {.bytes = 2 * distinct_bytes(operands.outputs[0])}; }

  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    Dims shape = inputs[0].shape();
    shape.push_back(table.values.width());
    return {{table.dtype, shape}};
  }

  Kernel bind(const Operands&) const override {
    return {[this](const Operands& operands) {
      const Tensor& values = table.values;
      const int64_t width = values.width();
      auto* out = static_cast<std::byte*>(operands.outputs[0].data);
      for (const int32_t index : operands.inputs[0].span<int32_t>()) {
        require_row("gather", index, values.shape[0]);
        const auto* row = static_cast<const std::byte*>(values.data) + index * width * size_of(values.dtype);
        convert(row, values.dtype, out, table.dtype, width);
        out += width * size_of(table.dtype);
      }
    }};
  }

  StoredMatrix table;
};

bool gather_from_storage(Graph& graph, const Node& node) {
  const StoredMatrix* table = node.as<Gather>() ? as_stored(node.inputs[Gather::table]) : nullptr;
  if (!table) return false;
  graph.replace(node.outputs[0], graph.add<StoredRows>({node.inputs[Gather::indices]}, *table));
  return true;
}

/// Looks through so many views and stacks.
Variable narrowest(Variable matrix, int depth) {
  const Node* node = matrix.producer();
  if (!node || matrix.dtype() != f32) return matrix;
  if (const StoredMatrix* op = as_stored(matrix))
    return op->values.dtype == f32 ? matrix
                                   : matrix.graph().add<StoredMatrix>(node->inputs, op->values, op->values.dtype);
  if (depth == 0 || (!node->as<ViewOp>() && !stacks_rows(*node))) return matrix;
  std::vector<Variable> parts;
  for (const Variable input : node->inputs) parts.push_back(narrowest(input, depth - 1));
  const auto is_alike = [&](Variable part) { return part.dtype() != f32 && part.dtype() == parts[0].dtype(); };
  return std::ranges::all_of(parts, is_alike) ? matrix.graph().add(node->op, parts)[0] : matrix;
}

}  // namespace

std::string StoredMatrix::recipe() const { return fmt::format("{} {} {}", values.data, values.dtype, values.shape); }

Kernel StoredMatrix::bind(const Operands&) const {
  return {[this](const Operands& operands) { operands.context.copy(values, operands.outputs[0]); }};
}

const StoredMatrix* as_stored(Variable variable) {
  return variable.producer() ? variable.producer()->as<StoredMatrix>() : nullptr;
}

void expose_stored_weights(Graph& graph, const Weights& weights) {
  for (const Variable parameter : graph.variables(Role::parameter)) {
    const auto found = weights.values().find(parameter.name());
    if (found == weights.values().end() || !parameter.is_constant()) continue;
    const Tensor& stored = found->second;
    if (!is_worth_exposing(stored, parameter)) continue;
    const Variable first = graph.constant(stored.slice(0, 0, 1).slice(1, 0, 1));
    graph.replace(parameter, graph.add<StoredMatrix>({first}, stored, parameter.dtype()));
  }
  rewrite(graph, {gather_from_storage});
}

Variable narrowest(Variable matrix) { return narrowest(matrix, 4); }

}  // namespace weft
