// The shape rules of gathering and scattering.
#include "weft/ops/indexing/indexing.h"

#include "weft/ops/checks.h"
#include "weft/ops/indexing/op.h"
#include "weft/ops/indexing/padded.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/spare_rows.h"

namespace weft {
namespace {

/// The type of the rows of `table` that `indices` name.
Type rows_at(std::string_view op, Variable table, Variable indices) {
  require(indices.dtype() == i32, "{}: the indices are {}, not i32", op, indices.dtype());
  if (table.shape().rank() != 1) require_matrix(op, "the table", table);
  Dims shape = indices.shape();
  if (table.shape().rank() == 2) shape.push_back(table.width());
  return {table.dtype(), shape};
}

}  // namespace

RowMove::RowMove(bool gathers, const TensorView& table, const TensorView& indices, const TensorView& list)
    : gathers(gathers),
      indices(static_cast<const int32_t*>(indices.data)),
      count(indices.elements()),
      table_rows(table.shape[0]),
      row_bytes(table.bytes() / table_rows),
      table(static_cast<std::byte*>(table.data)),
      list(static_cast<std::byte*>(list.data)),
      table_stride(table.strides[0] * size_of(table.dtype)),
      list_stride((table.shape.rank() == 1 ? 1 : list.row_stride().value()) * size_of(list.dtype)) {}

std::vector<Type> Gather::infer(std::span<const Variable> inputs) const {
  return {rows_at(name(), inputs[table], inputs[indices])};
}

std::vector<Variable> Gather::gradient(const Backward& backward) const {
  const Dims& shape = backward.inputs[table].shape();
  const Variable rows = reshape(backward.gradients[0], {-1, shape.rank() == 2 ? shape[1] : 1});
  return {reshape(rows.graph().add<GatherGradient>({rows, backward.inputs[indices]}, shape[0], padding), shape)};
}

Variable gather(Variable table, Variable indices) { return table.graph().add<Gather>({table, indices}, false); }

Variable gather_padded(Variable table, Variable indices, int32_t padding) {
  return table.graph().add<Gather>({table, indices}, false, padding);
}

Variable select_rows(Variable x, Variable indices) {
  require(indices.shape().rank() == 1, "select_rows: the indices have shape {}, not [n]", indices.shape());
  return x.graph().add<Gather>({x, indices}, true);
}

Variable scatter(Variable state, Variable indices, Variable values) {
  require(indices.shape().rank() == 1, "scatter: the indices have shape {}, not [n]", indices.shape());
  require(values, "scatter: it needs values");
  require_type("scatter", "the tensor of values", values, rows_at("scatter", state, indices));
  return state.graph().add<Scatter>({state, with_zeros_in_spare_rows(indices), values});
}

}  // namespace weft
