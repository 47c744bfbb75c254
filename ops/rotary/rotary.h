// Rotary position embeddings.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

struct RotaryOptions {
  int64_t head_size = 0;
  bool interleaved = false;  ///< Pairs are neighbours (2i, 2i + 1) as in GPT-J, not (i, i + pairs) as in Llama.
  float amplitude = 1;       ///< Multiplies the sines and cosines, as YaRN does.
};

/// Turns pair i in each head of `x` [tokens, width] by the angle `positions[token] * frequencies[i]`. `frequencies` is
/// f32 [pairs]; what a head has beyond those pairs stays as it is.
Variable rotary(Variable x, Variable positions, Variable frequencies, const RotaryOptions& options);

}  // namespace weft
