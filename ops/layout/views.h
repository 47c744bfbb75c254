// What rewrites can learn of a view.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

struct Columns {
  Variable whole;
  int64_t begin, end;
};

/// Where `part` lies, if it is a slice along the last axis.
std::optional<Columns> columns_of(Variable part);

/// What `stretched` repeats, if it is a broadcast; otherwise absent.
Variable source_of_broadcast(Variable stretched);

}  // namespace weft
