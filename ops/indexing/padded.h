// An embedding with PyTorch's `padding_idx`.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// `gather`, but reading the row `padding` adds nothing to that row's gradient.
Variable gather_padded(Variable table, Variable indices, int32_t padding);

}  // namespace weft
