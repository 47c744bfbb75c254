// From a graph to a program.
#pragma once

#include "weft/graph/program.h"

namespace weft {

/// Fuses a copy of `graph`, folds its constants, and puts them on the device.
Program compile(const Graph& graph, std::shared_ptr<Executor> executor);

/// The same, with an executor of its own.
Program compile(const Graph& graph, const Context& context, Weights weights = {}, const ExecutorOptions& options = {});

}  // namespace weft
