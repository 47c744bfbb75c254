// The CPU's check of an index into a table.
#pragma once

#include "weft/runtime/require.h"

namespace weft {

inline void require_row(std::string_view op, int32_t index, int64_t rows) {
  require(0 <= index && index < rows, "{}: index {} is outside a table of {} rows", op, index, rows);
}

}  // namespace weft
