// The edges of a graph, listed by the node that they lead to.
#pragma once

#include <span>
#include <vector>

#include "weft/memory/tensor.h"

namespace weft {

/// Checked once, and immutable. Copies share the edges. It holds fewer than 2^31 nodes and edges.
class Adjacency {
 public:
  /// Node i hears from `sources[offsets[i]]` up to `sources[offsets[i + 1]]`. `sources` is i32 [edges], on the host; it
  /// is not copied, and must not change.
  Adjacency(std::vector<int32_t> offsets, Tensor sources);

  /// Edge e goes from `sources[e]` to `targets[e]`. One that is listed twice counts twice, but `undirected` adds each
  /// edge's reverse and then drops the repeats. With 0 `threads`, there is up to one for each CPU.
  static Adjacency from_edges(int64_t nodes, std::span<const int32_t> sources, std::span<const int32_t> targets,
                              bool undirected = false, int threads = 0);

  /// The same graph with its sources on `device`.
  Adjacency to(Device device) const;

  int64_t nodes() const { return std::ssize(*offsets_) - 1; }
  int64_t edges() const { return offsets_->back(); }
  /// [nodes + 1], always on the host.
  std::span<const int32_t> offsets() const { return *offsets_; }
  const Tensor& sources() const { return sources_; }

 private:
  std::shared_ptr<const std::vector<int32_t>> offsets_;
  Tensor sources_;
};

}  // namespace weft
