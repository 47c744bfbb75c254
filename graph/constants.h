// Puts parameters on the device, and folds what depends on them alone.
#pragma once

#include "weft/graph/executor.h"

namespace weft {

/// The values of a constant variable on the executor's device. Graphs that ask for the same values share them, and what
/// was needed only on the way, such as the three parts of a merged matrix, is dropped.
std::shared_ptr<const Tensor> materialize(Variable constant, Executor& executor);

}  // namespace weft
