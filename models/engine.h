// A graph and its weights, as one file.
#pragma once

#include <filesystem>

#include "weft/graph/graph.h"
#include "weft/graph/weights.h"

namespace weft {

/// Writes `graph` as it was built, with the parameters that it reads, whole or not at all. The file is tied to no
/// device. Without `overwrite`, a `path` that exists is an error.
void save_engine(const std::filesystem::path& path, const Graph& graph, const Weights& weights = {},
                 bool overwrite = false);

/// What an engine file holds. Hand both to `compile`.
struct Engine {
  /// Checks the whole file, on `threads` or else one for each CPU. The weights stay where they are mapped.
  explicit Engine(const std::filesystem::path& path, int threads = 0);

  Graph graph;
  Weights weights;
};

}  // namespace weft
