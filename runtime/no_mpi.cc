// Stands in for Open MPI in a build without it.
#include "weft/runtime/error.h"
#include "weft/runtime/transport.h"

namespace weft {

std::shared_ptr<Transport> start_mpi() {
  throw Error("Weft was built without Open MPI; install its headers (libopenmpi-dev), and build again");
}

}  // namespace weft
