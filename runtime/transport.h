// What Weft asks of MPI and of NCCL, free of their headers. A build without one links a stub that refuses.
#pragma once

#include "weft/runtime/all_reduce.h"

namespace weft {

/// Carries the calls of `Ranks` between processes.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual RankPlace place() const = 0;
  virtual void gather(double value, std::span<double> all) const = 0;
  virtual void sum(std::span<float> values) const = 0;
  virtual void broadcast(std::span<char> bytes) const = 0;
};

std::shared_ptr<Transport> start_mpi();
std::unique_ptr<AllReduce> start_nccl(const Context& context, const Ranks& ranks, const AllReduce::Slices& slices);

}  // namespace weft
