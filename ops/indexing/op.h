// The ops that move rows by index.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/rows.h"

namespace weft {

struct Gather : DeviceOp<Gather> {
  enum Input { table, indices };

  explicit Gather(bool selects, int32_t padding = -1) : selects(selects), padding(padding) {}

  std::string name() const override { return selects ? "select_rows" : "gather"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int input) const override { return input == table ? Layout::repeated_rows : Layout::contiguous; }
  bool maps_rows_of(int input) const override { return input == indices; }
  Cost cost(const Operands& operands) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  bool selects;     ///< It takes few rows of many.
  int32_t padding;  ///< The row that gets no gradient, if the table has it.
};

/// Adds each row of `out_gradient` to the row of a table of zeros that its index names, in a fixed order.
struct GatherGradient : DeviceOp<GatherGradient> {
  enum Input { out_gradient, indices };

  GatherGradient(Dim table_rows, int32_t padding) : table_rows(std::move(table_rows)), padding(padding) {}

  std::string name() const override { return "gather'"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{inputs[out_gradient].dtype(), {table_rows, inputs[out_gradient].width()}}};
  }
  Layout accepts(int input) const override { return input == indices ? Layout::contiguous : Layout::repeated_rows; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Dim table_rows;
  int32_t padding;    ///< The row that stays zero, if the table has it.
  bool adds = false;  ///< For a nested kernel: its output is float32, and it starts from what that holds.
};

struct Scatter : DeviceOp<Scatter> {
  enum Input { state, indices, values };

  std::string name() const override { return "scatter"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[state].type()}; }
  Layout accepts(int input) const override { return input == values ? Layout::repeated_rows : Layout::contiguous; }
  std::optional<int> updates(int) const override { return state; }
  Cost cost(const Operands& operands) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// Rows of bytes, of which each index moves one. Both ops are this, in one direction or the other.
struct RowMove {
  bool gathers;
  const int32_t* indices;
  int64_t count;       ///< Of indices.
  int64_t table_rows;  ///< Of the tensor that they index.
  int64_t row_bytes;
  std::byte *table, *list;
  int64_t table_stride, list_stride;  ///< In bytes.

  RowMove(bool gathers, const TensorView& table, const TensorView& indices, const TensorView& list);
};

}  // namespace weft
