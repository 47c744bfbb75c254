// Clustered attention on tensor cores, for 16-bit heads of up to 128 with at most 64 best keys.
#pragma once

#include "weft/ops/clustered/op.h"

namespace weft::clustered {

/// None if it cannot take these operands. With `groups_only`, it fills the arrays of Groups and writes no output.
std::optional<Kernel> bind_tuned(const ClusteredSettings& settings, const Operands& bound, bool groups_only);

}  // namespace weft::clustered
