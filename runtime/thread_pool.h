// Threads that share the iterations of a loop.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace weft {

class ThreadPool {
 public:
  /// `threads` counts the caller's. With 0, there is one for each CPU that the process may run on.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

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
  using Body = std::function<void(int64_t)>;

  void run(int64_t count, const Body& body);
  void take_iterations();
  void work();

  std::atomic_flag busy_;
  const Body* body_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> next_ = 0;
  std::atomic<uint32_t> round_ = 0;       // Raised to wake the workers. With no body, they leave.
  std::atomic<uint32_t> unfinished_ = 0;  // Workers still in this round.
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

}  // namespace weft
