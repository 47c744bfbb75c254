// Counts the heap allocations of the whole test program.
#pragma once

#include <cstdint>

namespace weft::testing {

/// Calls of `operator new` so far, on all threads.
int64_t allocations();

}  // namespace weft::testing
