// Replaces the global operator new.
#include "tests/support/allocations.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> count = 0, first_failure = 0, first_recovery = 0;

}  // namespace

namespace weft::testing {

int64_t allocations() { return count; }

FailingAllocations::FailingAllocations(int64_t successes, int64_t failures) {
  first_failure = count + successes;
  first_recovery = first_failure + failures;
}

FailingAllocations::~FailingAllocations() { first_recovery = 0; }

bool FailingAllocations::has_struck() const { return count > first_failure; }

}  // namespace weft::testing

void* operator new(size_t bytes) {
  const int64_t number = count++;
  if (number < first_recovery && number >= first_failure) throw std::bad_alloc();
  if (void* data = std::malloc(bytes ? bytes : 1)) return data;
  throw std::bad_alloc();
}

// A sanitizer has its own, whose memory `operator delete` could not free.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes ? bytes : 1); }

void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, size_t) noexcept { std::free(data); }
