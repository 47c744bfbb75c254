// A queue of tickets. A writer keeps its turn while it writes, and a reader hands its own on at once.
#include "weft/tasks/weights_mutex.h"

#include <algorithm>

#include "weft/runtime/require.h"

namespace weft {
namespace {

thread_local int shares = 0;  // Of all models together.

}  // namespace

void WeightsMutex::lock() {
  std::unique_lock lock(mutex_);
  require(std::ranges::count(readers_, std::this_thread::get_id()) == 0,
          "a model cannot be trained from the callback of its own request, which holds its weights");
  changed_.wait(lock, [this, ticket = asked_++] { return ticket == served_ && readers_.empty(); });
  writing_ = true;
}

void WeightsMutex::unlock() {
  const std::lock_guard lock(mutex_);
  writing_ = false;
  ++served_;
  changed_.notify_all();
}

void WeightsMutex::lock_shared() {
  std::unique_lock lock(mutex_);
  if (shares == 0) {
    changed_.wait(lock, [this, ticket = asked_++] { return ticket == served_; });
    ++served_;
    changed_.notify_all();
  }
  readers_.push_back(std::this_thread::get_id());
  ++shares;
  changed_.wait(lock, [this] { return !writing_; });
}

void WeightsMutex::unlock_shared() {
  const std::lock_guard lock(mutex_);
  --shares;
  readers_.erase(std::ranges::find(readers_, std::this_thread::get_id()));
  if (readers_.empty()) changed_.notify_all();
}

}  // namespace weft
