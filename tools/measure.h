// Times warm calls of the public API.
#pragma once

#include "weft/tools/timing.h"
#include "weft/tools/workloads.h"

namespace weft::tools {

/// Repeats the work on random inputs for about `seconds`. Pixels start on the device and outputs stay there, and
/// generation does not stop at an EOS.
Measurement measure(const Model& model, const Work& work, double seconds);

}  // namespace weft::tools
