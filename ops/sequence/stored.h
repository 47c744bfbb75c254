// For the readers of stored ops that take sequences.
#pragma once

#include "weft/ops/sequence/sequence.h"

namespace weft {

/// The Sequences that `part` belongs to. Throws unless `pack` or `pack_evenly` made it.
Sequences packed_with(Variable part);

}  // namespace weft
