// The processes that work on one job.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft {

class Transport;

/// Where a process stands among all, and among those of its own machine.
struct RankPlace {
  int rank = 0, size = 1;
  int local_rank = 0, local_size = 1;
};

/// A handle: copies share everything. All ranks must make the same calls in the same order, one thread at a time.
class Ranks {
 public:
  /// This process alone, which needs no MPI.
  Ranks() = default;
  /// The processes that `mpirun` or `srun` has started, or nothing if this is the only one. It starts MPI, unless the
  /// program has, and then ends it with the last copy. With WEFT_FORCE_NCCL=1, a lone process is one rank.
  static std::optional<Ranks> launched();

  const RankPlace& place() const { return place_; }
  int rank() const { return place_.rank; }
  int size() const { return place_.size; }
  /// Whether this is the one that speaks and writes for all.
  bool leads() const { return rank() == 0; }

  /// Every rank's value, by rank.
  std::vector<double> gather(double value) const;
  double sum(double value) const;
  double max(double value) const;
  /// In place, on the host.
  void sum(std::span<float> values) const;
  /// The leader's `bytes`.
  std::string broadcast(std::string bytes) const;
  void wait_for_all() const { gather(0); }

 private:
  RankPlace place_;
  std::shared_ptr<Transport> transport_;
};

}  // namespace weft
