// The workers of a thread pool, which spin briefly between loops and then sleep.
#include "weft/runtime/thread_pool.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "weft/runtime/require.h"

namespace weft {
namespace {

/// The loops of one step follow each other faster than a sleeping thread wakes, so this spins first.
void await_change(const std::atomic<uint32_t>& value, uint32_t old) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::microseconds(100);
  while (value == old && Clock::now() < deadline) std::this_thread::yield();
  value.wait(old);
}

}  // namespace

int usable_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

class ThreadPool::Team {
 public:
  using Body = std::function<void(int64_t)>;

  explicit Team(int threads);
  ~Team();

  int size() const { return static_cast<int>(workers_.size()) + 1; }
  int current_thread() const;
  void run(int64_t count, const Body& body);

 private:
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

ThreadPool::Team::Team(int threads) {
  constexpr int limit = 1024;
  require(0 <= threads && threads <= limit, "the number of threads must be 0 to {}, not {}", limit, threads);
  for (int left = threads ? threads : usable_cpus(); left > 1; --left) workers_.emplace_back([this] { work(); });
}

ThreadPool::Team::~Team() {
  body_ = nullptr;
  ++round_;
  round_.notify_all();
}

int ThreadPool::Team::current_thread() const {
  const auto self = std::this_thread::get_id();
  for (size_t i = 0; i < workers_.size(); ++i)
    if (workers_[i].get_id() == self) return static_cast<int>(i) + 1;
  return 0;
}

void ThreadPool::Team::run(int64_t count, const Body& body) {
  if (count <= 1 || workers_.empty() || busy_.test_and_set()) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  body_ = &body;
  count_ = count;
  next_ = 0;
  unfinished_ = workers_.size();
  ++round_;
  round_.notify_all();
  take_iterations();
  while (const uint32_t left = unfinished_) await_change(unfinished_, left);
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  busy_.clear();
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::Team::take_iterations() {
  try {
    for (int64_t i = next_++; i < count_; i = next_++) (*body_)(i);
  } catch (...) {
    next_ = count_;
    const std::lock_guard lock(failure_mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
}

void ThreadPool::Team::work() {
  for (uint32_t seen = 0;; ++seen) {
    await_change(round_, seen);
    if (!body_) return;
    take_iterations();
    --unfinished_;
    unfinished_.notify_one();
  }
}

ThreadPool::ThreadPool(int threads) : team_(std::make_unique<Team>(threads)) {}
ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return team_->size(); }
int ThreadPool::current_thread() const { return team_->current_thread(); }
void ThreadPool::run(int64_t count, const std::function<void(int64_t)>& body) { team_->run(count, body); }

}  // namespace weft
