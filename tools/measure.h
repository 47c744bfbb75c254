// Times warm calls of the public API.
#pragma once

#include "weft/tools/timing.h"
#include "weft/tools/workloads.h"

namespace weft::tools {

/// The tokens of a sequence where the user names no length.
inline int32_t usual_length(const Facts& facts) { return std::min<int64_t>(128, facts.max_positions.value_or(128)); }

/// Repeats the work on random inputs for about `seconds`. Pixels start on the device and outputs stay there, and
/// generation does not stop at an EOS.
Measurement measure(const Model& model, const Work& work, double seconds);

}  // namespace weft::tools
