// Low-rank adapters (LoRA, arXiv 2106.09685) on the linear layers of a network.
#pragma once

#include <set>
#include <string>

#include "weft/graph/graph.h"

namespace weft {

class Assembly;

/// The layer at PATH gains `scale * B * A`, from the parameters PATH.lora_A.weight and PATH.lora_B.weight.
struct Adapters {
  static constexpr const char *down = "lora_A.weight", *up = "lora_B.weight";
  static constexpr int64_t max_rank = 4096;

  std::set<std::string> layers;
  int64_t rank = 8;
  double alpha = 8;
  bool stabilized = false;  ///< The scale is `alpha` over the root of the rank, and not over the rank.
  float dropout = 0;        ///< Of the adapters' input.

  float scale() const;
  /// `weight` [out, in] with the adapter added in.
  Variable merge(Variable weight, Variable down_weight, Variable up_weight) const;

  bool operator==(const Adapters&) const = default;
};

/// The current layer's `linear`, with its adapter if it has one. In inference that is folded into the weight.
Variable adapted_linear(Assembly& assembly, Variable x, Variable weight, Variable bias);

}  // namespace weft
