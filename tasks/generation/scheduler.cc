// Who drives the batch, and who is woken.
#include "weft/tasks/generation/scheduler.h"

#include "weft/runtime/interrupt.h"
#include "weft/runtime/out_of_memory.h"

namespace weft::generation {

using Clock = std::chrono::steady_clock;

/// Waking a thread takes the driver's time. So a call hears of its tokens less often, by this much for each sleeper.
constexpr std::chrono::microseconds quiet_per_sleeper(150);

/// The events of one call that it has not yet heard, under the scheduler's mutex.
struct Inbox {
  std::vector<Event> events;
  bool due = false;  ///< Whether it should hear them now.
  Clock::time_point quiet_until;
  std::condition_variable wake;
};

void Scheduler::drive(std::unique_lock<std::mutex>& lock) {
  driven_ = true;
  try {
    for (auto& request : arrived_) batch_.add(std::move(request));
    arrived_.clear();
    lock.unlock();
    const std::span<const Event> events = batch_.advance();
    lock.lock();
    deliver(events);
  } catch (const std::bad_alloc&) {  // An event may be lost, and its call would wait for ever.
    if (!lock) lock.lock();
    arrived_.clear();
    batch_.clear();
    ++era_;
  }
  driven_ = false;
}

void Scheduler::deliver(std::span<const Event> events) {
  const Clock::time_point now = Clock::now();
  for (const Event& event : events) {
    Inbox& inbox = *event.request->inbox;
    inbox.events.push_back(event);
    if (event.token && now < inbox.quiet_until) continue;
    inbox.due = true;
    inbox.quiet_until = now + quiet_per_sleeper * sleepers_.size();
    inbox.wake.notify_one();
  }
}

/// A sleeper whose events are due is about to wake, and hands over in its turn.
void Scheduler::hand_over() {
  if (!driven_ && !sleepers_.empty()) sleepers_.front()->wake.notify_one();
}

void Scheduler::run(std::span<const std::shared_ptr<Request>> requests, const std::stop_token& cancel,
                    const std::function<void(const Event&)>& listen) {
  const auto withdraw_all = [&] {
    for (const auto& request : requests) batch_.withdraw(*request);
  };
  const std::stop_callback on_cancel(cancel, withdraw_all);
  Inbox inbox;
  for (const auto& request : requests) request->inbox = &inbox;
  std::list<Inbox*> entry{&inbox};  // Made ahead: nothing may throw while the requests point to the inbox.
  std::vector<Event> events;
  std::exception_ptr failure;

  std::unique_lock lock(mutex_);
  arrived_.insert(arrived_.end(), requests.begin(), requests.end());
  const int64_t era = era_;
  const auto has_news = [&] { return inbox.due || era != era_; };
  const auto place = entry.begin();
  for (size_t open = requests.size(); open > 0; lock.lock()) {
    sleepers_.splice(sleepers_.end(), entry);
    const auto pause = Clock::now() + interrupt_period;
    inbox.wake.wait_until(lock, pause, [&] { return !driven_ || has_news(); });
    entry.splice(entry.end(), sleepers_, place);
    while (!driven_ && !has_news() && Clock::now() < pause) drive(lock);
    events.swap(inbox.events);
    inbox.due = false;
    hand_over();
    if (era != era_) throw_out_of_memory();
    lock.unlock();

    if (!failure) {
      failure = interruption();
      if (failure) withdraw_all();
    }
    for (const Event& event : events) {
      open -= !event.token;
      try {
        if (!failure) listen(event);
      } catch (...) {
        failure = std::current_exception();
        withdraw_all();
      }
    }
    events.clear();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace weft::generation
