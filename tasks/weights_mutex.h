// Lets requests share one version of a model's weights, and a Trainer change them in between.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace weft {

/// A shared mutex that threads get in the order in which they asked, so that a stream of requests cannot starve
/// training. Only a request from the callback of another, of any model, passes those who wait: they may be waiting for
/// the outer one.
class WeightsMutex {
 public:
  void lock();
  void unlock();
  void lock_shared();
  void unlock_shared();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t asked_ = 0, served_ = 0;
  std::vector<std::thread::id> readers_;  // The thread of each request that runs, or waits only for the present writer.
  bool writing_ = false;
};

}  // namespace weft
