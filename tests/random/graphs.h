// Random graphs of all public ops.
#pragma once

#include "tests/random/dice.h"
#include "weft/formats/safetensors.h"
#include "weft/graph/graph.h"

namespace weft::testing {

/// Small ones are quick. Large ones have the widths and the counts of rows for which a GPU has kernels of its own.
enum class Scale { small, large };

struct RandomGraph {
  DType dtype = f32;  ///< Of most values.
  Graph graph;
  Tensors weights;
  Tensors inputs, other_inputs;  ///< Two batches, of different sizes.
  /// Whether to take the gradients of the output "result". Unless that is a scalar, "result.gradient" starts them.
  bool is_differentiated = false;
};

RandomGraph random_graph(uint64_t seed, Scale scale);

}  // namespace weft::testing
