// Lets requests share one version of a model's weights, and a Trainer change them in between.
#pragma once

#include <mutex>
#include <shared_mutex>

namespace weft {

/// A shared mutex at which nobody passes one who waits, so that a stream of requests cannot starve training.
class WeightsMutex {
 public:
  void lock() {
    const std::lock_guard turn(turn_);
    version_.lock();
  }
  void lock_shared() {
    const std::lock_guard turn(turn_);
    version_.lock_shared();
  }
  void unlock() { version_.unlock(); }
  void unlock_shared() { version_.unlock_shared(); }

 private:
  std::mutex turn_;
  std::shared_mutex version_;
};

}  // namespace weft
