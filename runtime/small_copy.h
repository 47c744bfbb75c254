// Copies between the host and a GPU that do without the copy engine. Passing work to it and back costs several
// microseconds, which a step of decoding would pay twice.
#pragma once

#include "weft/runtime/context.h"

namespace weft::cuda {

/// Queues the copy and returns true, if it is small enough and any target on the host is pinned.
bool copy_small(const TensorView& from, const TensorView& to, const Context& context);

}  // namespace weft::cuda
