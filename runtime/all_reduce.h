// Sums a buffer over all ranks, a slice at a time, while the work that fills it still runs.
#pragma once

#include <functional>

#include "weft/runtime/context.h"
#include "weft/runtime/ranks.h"

namespace weft {

/// NCCL on a stream of its own between GPUs, and MPI on a thread of its own between CPUs. Calls need the context's
/// lock.
class AllReduce {
 public:
  /// On the context's device, in the order in which they are summed: the same on every rank.
  using Slices = std::vector<std::span<float>>;

  static std::unique_ptr<AllReduce> start(const Context& context, const Ranks& ranks, const Slices& slices);
  virtual ~AllReduce() = default;

  /// Queues the news that the work so far has finished this slice. It may be captured, and outside `sum` has no effect.
  virtual void mark(size_t slice) = 0;
  /// Calls `fill`, whose work must mark every slice. What is queued after that sees the sums, in place.
  virtual void sum(const std::function<void()>& fill) = 0;
};

}  // namespace weft
