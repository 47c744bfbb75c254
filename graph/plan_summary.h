// What a plan runs and where it keeps its values, for people to read.
#pragma once

#include <string>
#include <vector>

#include "weft/graph/type.h"

namespace weft {

struct PlanSummary {
  struct Step {
    std::string scope, op;
    DType dtype = f32;  ///< Of its first output.
    Shape shape;
    size_t offset = 0, bytes = 0;  ///< The place of that output in the arena; no bytes for state.
  };

  SymbolValues capacities;
  std::vector<Step> steps;
  size_t arena_bytes = 0;
  size_t peak_live_bytes = 0;  ///< The least that any placement could need.
  size_t unshared_bytes = 0;   ///< What it would need with no reuse.
};

}  // namespace weft
