// Batches of nodes, each with a sample of the neighbours that it reads.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "weft/formats/adjacency.h"

namespace weft {

/// What a graph network needs to answer for some nodes. Each layer's targets are the first of the nodes that it reads.
struct Subgraph {
  struct Layer {
    std::vector<int32_t> offsets;  ///< [targets + 1] places in `sources`.
    std::vector<int32_t> sources;  ///< Places in `nodes`.

    int64_t targets() const { return std::ssize(offsets) - 1; }
  };

  std::vector<int32_t> nodes;  ///< Those that the first layer reads, by their number in the whole graph.
  std::vector<Layer> layers;   ///< From the first to the last, whose targets are the batch.
  Tensor features;             ///< Of the whole graph.
};

/// Any number of threads may use one. Copies share everything.
class NeighborSampler {
 public:
  static constexpr int all = -1;

  /// `graph` is on the host. `features` [nodes, width] may be there, pinned, or on the model's device. `fanouts` has
  /// for each layer, from the first on, how many neighbours a node reads. With 0 `threads`, there is one per CPU.
  NeighborSampler(Adjacency graph, Tensor features, std::vector<int> fanouts, int threads = 0);

  /// Draws evenly and without replacement. A node's sample in a layer depends on `seed` alone, and not on its batch.
  std::shared_ptr<const Subgraph> sample(std::span<const int32_t> nodes, uint64_t seed) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace weft
