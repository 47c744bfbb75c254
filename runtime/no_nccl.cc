// Stands in for NCCL in a build without it.
#include "weft/runtime/error.h"
#include "weft/runtime/transport.h"

namespace weft {

std::unique_ptr<AllReduce> start_nccl(const Context&, const Ranks&, const AllReduce::Slices&) {
  throw Error("Weft was built without NCCL, which ranks on GPUs need; install its header, and build again");
}

}  // namespace weft
