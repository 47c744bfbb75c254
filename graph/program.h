// A graph that is ready to run at any size.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "weft/graph/executor.h"
#include "weft/graph/plan_summary.h"

namespace weft {

/// The values of one input: on the host or on the program's device, in any type that converts to the input's.
struct Feed {
  std::string_view name;
  TensorView values;
};

/// Holds a graph's constants on the device, and a plan for each bucket of sizes that it has recently met.
/// `compile` in ops/compile.h makes one.
class Program {
 public:
  /// Takes `graph` as it is, with no rewrites.
  Program(const Graph& graph, std::shared_ptr<Executor> executor);
  Program(Program&&) noexcept;
  Program& operator=(Program&&) noexcept;
  ~Program();

  /// Runs, waits, and returns the outputs in host memory that is the caller's. Safe to call from many threads.
  std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs);

  /// Queues a run, for a caller who holds the context's lock. The inputs set the symbols, and those on the host may be
  /// reused at once. The result is one contiguous view on the device for each output, in the graph's order, valid until
  /// the executor's next launch: queue a copy of what should last. At a size met before, it allocates nothing.
  std::span<const TensorView> launch(std::span<const Feed> inputs);

  /// The kernels and the memory plan at the given sizes.
  PlanSummary summarize(const SymbolValues& sizes);

  const Graph& graph() const;
  Executor& executor() const;

 private:
  class Runner;
  std::unique_ptr<Runner> runner_;
};

}  // namespace weft
