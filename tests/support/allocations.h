// Counts the heap allocations of the whole test program, and makes chosen ones fail.
#pragma once

#include <cstdint>

namespace weft::testing {

/// Calls of `operator new` so far, on all threads.
int64_t allocations();

/// While it lives, `operator new` succeeds `successes` times, then throws `failures` times, and then works again.
class FailingAllocations {
 public:
  FailingAllocations(int64_t successes, int64_t failures);
  ~FailingAllocations();
  FailingAllocations(const FailingAllocations&) = delete;
  FailingAllocations& operator=(const FailingAllocations&) = delete;

  bool has_struck() const;
};

}  // namespace weft::testing
