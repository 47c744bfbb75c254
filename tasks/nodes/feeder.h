// Feeds a Subgraph to a network that was built on `sampled_nodes`.
#pragma once

#include "weft/graph/program.h"
#include "weft/models/facts.h"
#include "weft/tasks/nodes/sampler.h"

namespace weft {

/// Throws unless a network with these facts can read `features` on `device`.
void validate_features(const TensorView& features, const Facts& facts, Device device);

class SubgraphFeeder {
 public:
  /// `facts` must outlive it.
  SubgraphFeeder(Context context, const Facts& facts);

  /// Throws unless there is one, and the network can read it.
  void check(const Subgraph* subgraph) const;
  /// Queues the gathering of its features, for a caller who holds the context's lock, and appends the inputs. They last
  /// as long as `subgraph` does, or until the next call.
  void feed(const Subgraph& subgraph, std::vector<Feed>& feeds);

 private:
  struct Names {
    std::string begins, ends, sources;
  };

  /// The first rows of `room`, which grows to hold them.
  TensorView rows_in(Tensor& room, DType dtype, const Shape& shape, Device device) const;
  TensorView gather_features(const Subgraph& subgraph);

  Context context_;
  const Facts& facts_;
  std::vector<Names> names_;     // By layer.
  Tensor table_, nodes_, rows_;  // What the queued work reads and writes.
};

}  // namespace weft
