// Host memory that the GPU reads where it is.
#pragma once

#include "weft/memory/tensor.h"
#include "weft/runtime/context.h"

namespace weft {

/// The bytes of the contiguous `host` as a tensor on the context's device, without a copy: kernels read and write them
/// over the bus. On the CPU it is `host` itself.
///
/// The result and its views own the pin, and keep `host` alive. The last of them to go waits for the work that is
/// queued on `context`. Memory that is pinned already, whole or as part of a larger tensor, may be pinned again, and
/// stays so until every pin has gone. What the caller has pinned by other means is left as it is.
Tensor pin(const Tensor& host, const Context& context);

}  // namespace weft
