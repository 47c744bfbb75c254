// On the CPU, queued work runs at once.
#include "weft/runtime/stopwatch.h"

#include <chrono>

namespace weft {

double time_alone(const Context& context, const std::function<void()>& enqueue) {
  if constexpr (WEFT_HAS_CUDA)
    if (context.device().is_cuda()) return cuda::time_alone(context.stream(), enqueue);
  const auto start = std::chrono::steady_clock::now();
  enqueue();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace weft
