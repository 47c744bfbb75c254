// Positions that pass over one token, as fairseq's models count them.
#pragma once

#include "weft/ops/sequence/sequence.h"

namespace weft {

/// For each of `ids` (i32 [tokens]): 0 if it is `skipped`, and else its place from 1 among the other tokens of its
/// sequence.
Variable ordinals(Variable ids, const Sequences& sequences, int32_t skipped);

}  // namespace weft
