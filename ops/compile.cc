// Joins the rewrites to the executor.
#include "weft/ops/compile.h"

#include "weft/ops/rewrites.h"

namespace weft {

Program compile(const Graph& graph, std::shared_ptr<Executor> executor) {
  Graph fused = graph;
  if (executor->options().rewrites) fuse(fused);
  return {fused, std::move(executor)};
}

Program compile(const Graph& graph, const Context& context, Weights weights, const ExecutorOptions& options) {
  return compile(graph, std::make_shared<Executor>(context, std::move(weights), options));
}

}  // namespace weft
