// Lets the calls of many threads share one batch, with no thread of its own.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "weft/tasks/generation/batch.h"

namespace weft::generation {

/// One of the callers drives the batch for all, a step at a time, and hands that job on when it has news of its own.
class Scheduler {
 public:
  Scheduler(const Ensemble& model, std::shared_ptr<Executor> executor, const BatchLimits& limits)
      : batch_(model, std::move(executor), limits) {}

  /// Returns when all `requests` are over. `listen` gets their events on this thread. If it throws, the requests are
  /// withdrawn, and the exception is passed on. If the heap runs out, all calls that are under way throw OutOfMemory.
  void run(std::span<const std::shared_ptr<Request>> requests, const std::stop_token& cancel,
           const std::function<void(const Event&)>& listen);

 private:
  void drive(std::unique_lock<std::mutex>& lock);
  void deliver(std::span<const Event> events);
  void hand_over();

  std::mutex mutex_;
  std::vector<std::shared_ptr<Request>> arrived_;
  std::list<Inbox*> sleepers_;
  bool driven_ = false;
  int64_t era_ = 0;  // Raised when all requests are dropped.
  Batch batch_;      // The driver's alone.
};

}  // namespace weft::generation
