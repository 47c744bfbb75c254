// Lets requests share one version of a model's weights, and a Trainer change them in between.
#pragma once

#include <algorithm>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "weft/runtime/require.h"

namespace weft {

/// A shared mutex at which nobody passes one who waits, so that a stream of requests cannot starve training. A request
/// that is made from another's callback uses that one's share.
class WeightsMutex {
 public:
  void lock() {
    require(!is_reading(), "a model cannot be trained from the callback of its own request, which holds its weights");
    const std::lock_guard turn(turn_);
    version_.lock();
  }
  void unlock() { version_.unlock(); }

  void lock_shared() {
    if (!is_reading()) {
      const std::lock_guard turn(turn_);
      version_.lock_shared();
    }
    const std::lock_guard lock(readers_mutex_);
    readers_.push_back(std::this_thread::get_id());
  }
  void unlock_shared() {
    {
      const std::lock_guard lock(readers_mutex_);
      readers_.erase(std::ranges::find(readers_, std::this_thread::get_id()));
    }
    if (!is_reading()) version_.unlock_shared();
  }

 private:
  bool is_reading() {
    const std::lock_guard lock(readers_mutex_);
    return std::ranges::count(readers_, std::this_thread::get_id()) > 0;
  }

  std::mutex turn_, readers_mutex_;
  std::shared_mutex version_;
  std::vector<std::thread::id> readers_;  // The thread of each request in progress.
};

}  // namespace weft
