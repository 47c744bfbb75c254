// The workers of a thread pool, which spin briefly between loops and then sleep.
//
// Each thread starts on its own even share of a loop, so that loops of one shape find their data in its cache, and then
// takes from the far end of the others' shares. A loop ends with its last iteration: it never waits for a thread that
// has taken none, as one that is asleep or has lost its CPU.
#include "weft/runtime/thread_pool.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "weft/runtime/require.h"
#include "weft/runtime/shape.h"

namespace weft {
namespace {

constexpr size_t cache_lines_apart = 128;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// The loops of one step follow each other faster than a sleeping thread wakes, so this spins first. Meanwhile it
/// offers its CPU to any other thread that wants it.
void await_change(const std::atomic<uint32_t>& value, uint32_t old) {
  using Clock = std::chrono::steady_clock;
  constexpr int spins_between_offers = 256;
  constexpr auto patience = std::chrono::microseconds(300);
  for (std::optional<Clock::time_point> start; !start || Clock::now() < *start + patience; std::this_thread::yield()) {
    for (int spin = 0; spin < spins_between_offers; ++spin, relax())
      if (value != old) return;
    if (!start) start = Clock::now();
  }
  value.wait(old);
}

/// The iterations of one thread that nobody has yet taken.
class alignas(cache_lines_apart) Share {
 public:
  void set(uint32_t begin, uint32_t end) { range_.store({begin, end}, std::memory_order_release); }

  std::optional<uint32_t> take(bool from_front) {
    for (Range range = range_; range.begin < range.end;) {
      const Range left = from_front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (range_.compare_exchange_weak(range, left)) return from_front ? range.begin : left.end;
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Range {
    uint32_t begin, end;
  };

  std::atomic<Range> range_{};
};

}  // namespace

class ThreadPool::Team {
 public:
  using Body = std::function<void(int64_t)>;

  explicit Team(int threads) : shares_(threads) {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread](const std::stop_token& stop) { work(thread, stop); });
  }

  int size() const { return static_cast<int>(shares_.size()); }

  int current_thread() const {
    const auto self = std::this_thread::get_id();
    for (size_t i = 0; i < workers_.size(); ++i)
      if (workers_[i].get_id() == self) return static_cast<int>(i) + 1;
    return 0;
  }

  void run(int64_t count, const Body& body) {
    if (count <= 1 || count > UINT32_MAX || workers_.empty() || busy_.test_and_set()) {
      for (int64_t i = 0; i < count; ++i) body(i);
      return;
    }
    body_ = &body;
    failed_.store(false, std::memory_order_relaxed);
    unfinished_.store(count, std::memory_order_relaxed);
    for (int thread = 0; thread < size(); ++thread)
      shares_[thread].set(ceil_div(count * thread, size()), ceil_div(count * (thread + 1), size()));
    wake();
    take_iterations(0);
    while (const uint32_t left = unfinished_) await_change(unfinished_, left);
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    busy_.clear(std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
  }

 private:
  void wake() {
    ++round_;
    round_.notify_all();
  }

  /// A thread that is late may find the shares of a later loop. So it reads the body only once it holds an iteration.
  void take_iterations(int thread) {
    uint32_t taken = 0;
    for (int distance = 0; distance < size(); ++distance)
      for (; const auto i = shares_[(thread + distance) % size()].take(distance == 0); ++taken) call(*i);
    if (taken && (unfinished_ -= taken) == 0) unfinished_.notify_one();
  }

  void call(int64_t i) {
    try {
      if (!failed_.load(std::memory_order_relaxed)) (*body_)(i);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void work(int thread, const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [this] { wake(); });
    for (uint32_t seen = round_; !stop.stop_requested(); seen = round_) {
      take_iterations(thread);
      await_change(round_, seen);
    }
  }

  std::vector<Share> shares_;
  alignas(cache_lines_apart) std::atomic_flag busy_;
  alignas(cache_lines_apart) std::atomic<uint32_t> round_ = 0;  // Raised to wake the workers.
  const Body* body_ = nullptr;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  alignas(cache_lines_apart) std::atomic<uint32_t> unfinished_ = 0;
  alignas(cache_lines_apart) std::vector<std::jthread> workers_;
};

ThreadPool::ThreadPool(int threads) {
  constexpr int limit = 1024;
  require(0 <= threads && threads <= limit, "the number of threads must be 0 to {}, not {}", limit, threads);
  if (threads == 0) threads = usable_cpus();
  try {
    team_ = std::make_unique<Team>(threads);
  } catch (const std::system_error& error) {
    throw OutOfMemory(fmt::format("cannot start {} threads: {}", threads, error.what()));
  }
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return team_->size(); }
int ThreadPool::current_thread() const { return team_->current_thread(); }
void ThreadPool::run(int64_t count, const std::function<void(int64_t)>& body) { team_->run(count, body); }

}  // namespace weft
