// Joins the rewrites to the executor.
#include "weft/ops/compile.h"

#include <malloc.h>

#include "weft/ops/cpu/stored_weights.h"
#include "weft/ops/quantize/quantize.h"
#include "weft/ops/rewrites.h"
#include "weft/runtime/out_of_memory.h"

namespace weft {

Program compile(const Graph& graph, std::shared_ptr<Executor> executor) try {
  Graph fused = graph;
  const ExecutorOptions& options = executor->options();
  const Context& context = executor->context();
  require_support(context, options.quantize);
  const bool packs = !context.device().is_cuda() && !context.options().general_kernels;
  if (packs && options.rewrites && executor->weights().is_final()) expose_stored_weights(fused, executor->weights());
  // Which products are quantized depends on what has been fused, so it never goes without that.
  if (options.rewrites || options.quantize != Quantization::none) fuse(fused, options.quantize, packs);
  Program program(fused, std::move(executor));
  if (packs) malloc_trim(0);  // glibc would keep what packing has freed: a fifth of the weights.
  return program;
} catch (...) {
  rethrow_translated();
}

Program compile(const Graph& graph, const Context& context, Weights weights, const ExecutorOptions& options) try {
  return compile(graph, std::make_shared<Executor>(context, std::move(weights), options));
} catch (...) {
  rethrow_translated();
}

}  // namespace weft
