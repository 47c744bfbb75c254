// Times a piece of work on its device.
#pragma once

#include <functional>

#include "weft/runtime/context.h"

namespace weft {

namespace cuda {

/// Runs what `enqueue` puts on the stream, waits, and returns the seconds that the GPU took, without the host's part.
double time_alone(Stream stream, const std::function<void()>& enqueue);

}  // namespace cuda

/// The seconds that the device takes for what `enqueue` queues, with nothing beside it. Needs the context's lock.
double time_alone(const Context& context, const std::function<void()>& enqueue);

}  // namespace weft
