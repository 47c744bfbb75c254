// A recursive mutex that threads get in the order in which they asked.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

namespace weft {

/// A thread that takes a plain mutex again at once, as between two steps of a generation, beats every sleeping waiter.
class FairMutex {
 public:
  void lock() {
    std::unique_lock lock(mutex_);
    if (owner_ != std::this_thread::get_id()) {
      turn_ended_.wait(lock, [this, ticket = asked_++] { return ticket == served_; });
      owner_ = std::this_thread::get_id();
    }
    ++depth_;
  }

  void unlock() {
    const std::lock_guard lock(mutex_);
    if (--depth_ > 0) return;
    owner_ = {};
    ++served_;
    turn_ended_.notify_all();
  }

  /// How many other threads wait for it. Only for its owner to ask.
  int64_t waiters() {
    const std::lock_guard lock(mutex_);
    return asked_ - served_ - 1;
  }

 private:
  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::thread::id owner_;
  int depth_ = 0;
  int64_t asked_ = 0, served_ = 0;
};

}  // namespace weft
