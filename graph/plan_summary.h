// What a plan runs and where it keeps its values, for people to read.
#pragma once

#include <string>
#include <vector>

#include "weft/graph/graph.h"

namespace weft {

struct PlanSummary {
  /// Bytes of the arena that hold one value, and its views, from step `first` through step `last`.
  struct Region {
    size_t offset = 0, bytes = 0;
    int first = 0, last = 0;
  };

  struct Operand {
    Role role = Role::computed;  ///< Whatever is constant counts as a parameter.
    std::string name;            ///< Of an input, a parameter, state or an output of the graph.
    DType dtype = f32;
    Shape shape;
    std::optional<int> region;  ///< None outside the arena.
  };

  struct Step {
    std::string scope, op;
    DType dtype = f32;  ///< Of its first output.
    Shape shape;
    size_t offset = 0, bytes = 0;  ///< The place of that output in the arena; no bytes for state.
    std::vector<Operand> inputs, outputs;
    std::optional<int> scratch;  ///< A region.
  };

  SymbolValues capacities;
  std::vector<Step> steps;
  std::vector<Region> regions;
  std::vector<Operand> outputs;
  size_t arena_bytes = 0;
  size_t peak_live_bytes = 0;  ///< The least that any placement could need.
  size_t unshared_bytes = 0;   ///< What it would need with no reuse.
};

}  // namespace weft
