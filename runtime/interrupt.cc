// Keeps each thread's check for interruptions.
#include "weft/runtime/interrupt.h"

#include <utility>

namespace weft {
namespace {

thread_local const InterruptScope* innermost = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

void check_interruption() {
  if (innermost) innermost->check_();
}

std::exception_ptr interruption() {
  try {
    check_interruption();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace weft
