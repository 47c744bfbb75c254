// What rewrites can learn of the ops that arrange elements.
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

/// Whether `node` joins its inputs along their first axis.
bool stacks_rows(const Node& node);
/// The same for the last axis.
bool joins_columns(const Node& node);

}  // namespace weft
