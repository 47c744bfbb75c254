// Joins the rewrites to the executor.
#include "weft/ops/compile.h"

#include "weft/ops/quantize/quantize.h"
#include "weft/ops/rewrites.h"

namespace weft {

Program compile(const Graph& graph, std::shared_ptr<Executor> executor) {
  Graph fused = graph;
  const ExecutorOptions& options = executor->options();
  require_support(executor->context(), options.quantize);
  // Which products are quantized depends on what has been fused, so it never goes without that.
  if (options.rewrites || options.quantize != Quantization::none) fuse(fused, options.quantize);
  return {fused, std::move(executor)};
}

Program compile(const Graph& graph, const Context& context, Weights weights, const ExecutorOptions& options) {
  return compile(graph, std::make_shared<Executor>(context, std::move(weights), options));
}

}  // namespace weft
