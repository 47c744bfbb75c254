// Tells a request that can never fit from one that must wait.
#include "weft/tools/serve/memory_budget.h"

#include <utility>

namespace weft::serve {

void MemoryBudget::Share::reserve(size_t count, size_t cost) {
  const size_t limit = budget_.limit_;
  require(cost == 0 || count <= (limit - held_) / cost, too_large,
          "the request would need more memory than the limit of {} bytes (--request-memory)", limit);
  const size_t bytes = count * cost;
  const std::lock_guard lock(budget_.mutex_);
  require(budget_.held_ + bytes <= limit, too_many_requests, "the queue is full, at {} bytes (--request-memory)",
          limit);
  budget_.held_ += bytes, held_ += bytes;
}

void MemoryBudget::Share::settle(size_t bytes) {
  const std::lock_guard lock(budget_.mutex_);
  budget_.held_ += bytes - std::exchange(held_, bytes);
}

}  // namespace weft::serve
