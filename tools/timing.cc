// Times warm calls, and graphs that are built by hand.
#include "weft/tools/timing.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <numeric>

namespace weft::tools {

// The first call compiles and plans, and the second captures a CUDA graph.
constexpr int warm_up_calls = 2, fewest_calls = 3;

Measurement time_calls(const Context& context, DType dtype, double seconds, const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  for (int i = 0; i < warm_up_calls; ++i) call();
  std::vector<double> times;
  for (double total = 0; times.size() < fewest_calls || total < seconds; total += times.back()) {
    const Clock::time_point start = Clock::now();
    call();
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  const double median = std::midpoint(times[(times.size() - 1) / 2], times[times.size() / 2]);
  const double mean = std::reduce(times.begin(), times.end()) / std::ssize(times);
  return {1e3 * median, 1e3 * mean, static_cast<int>(times.size()), 0, context.device(), dtype};
}

TimedGraph::TimedGraph(const ModelOptions& options)
    : context_(options.device, {.threads = options.threads, .log = options.log}),
      dtype_(options.dtype.value_or(context_.device().is_cuda() ? f16 : f32)),
      options_{.memory_limit = options.memory_limit, .quantize = options.quantize, .profile = options.profile} {}

Variable TimedGraph::input(const std::string& name, const Shape& shape) {
  inputs_[name] = random_.values(shape).to(dtype_).to(context_.device());
  return graph_.input(name, dtype_, shape);
}

Variable TimedGraph::weight(const Shape& shape, float deviation) {
  return graph_.constant(random_.values(shape, deviation), dtype_);
}

Measurement TimedGraph::time(Variable result, double seconds) {
  graph_.output("result", result);
  Program program = compile(graph_, context_, {}, options_);
  std::vector<Feed> feeds;
  for (const auto& [name, values] : inputs_) feeds.push_back({name, values});
  const std::lock_guard lock(context_);
  Measurement measured = time_calls(context_, dtype_, seconds, [&] {
    program.launch(feeds);
    context_.wait();
  });
  measured.peak_bytes = program.executor().memory().total();
  return measured;
}

}  // namespace weft::tools
