// Pictures of a plan.
#pragma once

#include "weft/graph/plan_summary.h"

namespace weft::tools {

/// The kernels and what flows between them, in Graphviz's language. Layers that repeat are drawn once.
std::string draw_graph(const PlanSummary& plan, std::string_view title);

/// Which bytes of the arena hold a value while each kernel runs, as SVG.
std::string draw_memory(const PlanSummary& plan, std::string_view title);

/// Consecutive steps that lie in one numbered layer, or one step that lies in none.
struct LayerSteps {
  std::string_view name;
  int begin, end;

  std::string_view number() const { return name.substr(name.rfind('.') + 1); }
};

std::vector<LayerSteps> layers_of(const PlanSummary& plan);

}  // namespace weft::tools
