// Lets a host with signals of its own, such as an interpreter, end a long call.
#pragma once

#include <chrono>
#include <exception>
#include <functional>

namespace weft {

/// How long a call may wait for other threads before it looks for an interruption.
inline constexpr std::chrono::milliseconds interrupt_period{100};

/// While it lives, this thread's calls run `check` between batches, steps of generation and pieces of a download. If
/// that throws, the call withdraws its work and passes the exception on. The model stays usable.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  friend void check_interruption();

  std::function<void()> check_;
  const InterruptScope* outer_;
};

/// Runs this thread's check, if it has one. Call it with no mutex held.
void check_interruption();
/// The same, for a call that must wind down first: it returns what the check throws.
std::exception_ptr interruption();

}  // namespace weft
