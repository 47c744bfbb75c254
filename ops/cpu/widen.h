// Lets a float32 kernel serve the 16-bit types.
#pragma once

#include "weft/graph/kernel.h"

namespace weft::cpu {

/// A kernel that widens 16-bit inputs into scratch, calls `run` on them, and rounds its outputs. That is the GPU's
/// arithmetic too. For float32 operands it is `run` itself. It works on either device.
Kernel widened(const Operands& operands, std::function<void(const Operands&)> run, size_t scratch_bytes = 0);

}  // namespace weft::cpu
