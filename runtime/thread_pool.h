// Threads that share the iterations of a loop.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

namespace weft {

/// How many CPUs the process may keep busy.
int usable_cpus();

class ThreadPool {
 public:
  /// `threads` counts the caller's. With 0, there are `usable_cpus()`.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();

  int size() const;

  /// Calls `body(i)` for each i below `count`, and rethrows the first exception. It allocates nothing. While the pool
  /// is busy, as in a nested call, the caller does all the work itself.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    run(count, std::cref(body));
  }

  /// Calls `body(begin, end)` for ranges of `grain` items that cover `count`. The ranges do not depend on the number
  /// of threads, so neither do results.
  template <class Body>
  void for_ranges(int64_t count, int64_t grain, const Body& body) {
    for_each((count + grain - 1) / grain, [&](int64_t i) { body(i * grain, std::min(count, (i + 1) * grain)); });
  }

  /// Which of the pool's threads is running the current body: below `size()`, and 0 for the caller.
  int current_thread() const;

 private:
  class Team;

  void run(int64_t count, const std::function<void(int64_t)>& body);

  std::unique_ptr<Team> team_;
};

}  // namespace weft
