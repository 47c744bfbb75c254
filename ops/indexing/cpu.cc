// Moves rows on the CPU.
#include <cstring>

#include "weft/ops/indexing/op.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

void move_rows(const RowMove& move) {
  for (int64_t i = 0; i < move.count; ++i) {
    const int32_t index = move.indices[i];
    require(0 <= index && index < move.table_rows, "{}: index {} is outside a table of {} rows",
            move.gathers ? "gather" : "scatter", index, move.table_rows);
    std::byte *indexed = move.table + index * move.table_stride, *listed = move.list + i * move.list_stride;
    std::memcpy(move.gathers ? listed : indexed, move.gathers ? indexed : listed, move.row_bytes);
  }
}

}  // namespace

Kernel Gather::bind_cpu(const Operands&) const {
  return {[](const Operands& o) { move_rows({true, o.inputs[table], o.inputs[indices], o.outputs[0]}); }};
}

Kernel Scatter::bind_cpu(const Operands&) const {
  return {[](const Operands& o) { move_rows({false, o.outputs[0], o.inputs[indices], o.inputs[values]}); }};
}

}  // namespace weft
