// Moves rows on the CPU.
#include <cstring>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/indexing/op.h"
#include "weft/ops/indexing/range.h"

namespace weft {
namespace {

void move_rows(const RowMove& move) {
  for (int64_t i = 0; i < move.count; ++i) {
    const int32_t index = move.indices[i];
    require_row(move.gathers ? "gather" : "scatter", index, move.table_rows);
    std::byte *indexed = move.table + index * move.table_stride, *listed = move.list + i * move.list_stride;
    std::memcpy(move.gathers ? listed : indexed, move.gathers ? indexed : listed, move.row_bytes);
  }
}

}  // namespace

Kernel Gather::bind_cpu(const Operands&) const {
  return {[](const Operands& o) { move_rows({true, o.inputs[table], o.inputs[indices], o.outputs[0]}); }};
}

Kernel GatherGradient::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const TensorView& table = operands.outputs[0];
    const Rows<float> terms = operands.inputs[out_gradient], sums = table;
    const int64_t width = table.width(), rows = table.rows();
    if (!adds) operands.context.fill(table.data, std::byte{0}, table.bytes());
    for (int64_t row = 0; const int32_t index : operands.inputs[indices].span<int32_t>()) {
      require_row("gather", index, rows);
      if (index != padding) cpu::array(sums[index], width) += cpu::array(terms[row], width);
      ++row;
    }
  });
}

Kernel Scatter::bind_cpu(const Operands&) const {
  return {[](const Operands& o) { move_rows({false, o.outputs[0], o.inputs[indices], o.inputs[values]}); }};
}

}  // namespace weft
