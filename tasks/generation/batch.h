// The running batch: requests join it, take steps together, and leave.
#pragma once

#include <atomic>
#include <deque>

#include "weft/memory/buffer.h"
#include "weft/tasks/generation/cache.h"
#include "weft/tasks/generation/programs.h"

namespace weft::generation {

/// News of a request: a token that is sure to be part of its result, or else that it is over.
struct Event {
  Request* request = nullptr;
  std::optional<int32_t> token;
};

/// One thread at a time may use it, except for `withdraw`. It takes the context's lock only to queue work.
///
/// The host knows each row's position and slot without asking the device, so it queues steps ahead of the results that
/// it has read. A request that has ended may thus take a few more steps, within its own share of the state, which no
/// one reads. And since work runs in order, that share can be handed on as soon as its last step is queued.
class Batch {
 public:
  Batch(const Ensemble& model, std::shared_ptr<Executor> executor, const BatchLimits& limits);

  void add(std::shared_ptr<Request> request) { arrived_.push_back(std::move(request)); }
  /// Ends a request soon, whether it waits or runs. For one that runs, it is enough to set `withdrawn`.
  void withdraw(Request& request);

  /// Lets requests in, queues one step, and reads the results that are due. A failure becomes the `error` of the
  /// requests that it touches. The events last until the next call. Only std::bad_alloc is thrown, and `clear` must
  /// follow it.
  std::span<const Event> advance();
  /// Forgets every request, with no event. It needs no memory.
  void clear();

 private:
  struct Running {
    std::shared_ptr<Request> request;
    Lease lease;
    int steps = 0;  // Queued so far.
  };

  struct Step {
    std::shared_ptr<Request> request;
    int index = 0;
  };

  /// A step whose results have not been read.
  struct Flight {
    std::vector<Step> steps;  // In the order of the rows.
    Buffer records;
    TensorView view;
    Marker marker;
  };

  void end(Request& request, Failure failure = {});
  template <class Requests, class Work>
  void attempt(const Requests& requests, const Work& work);
  void end_if_withdrawn(Request& request);
  void update_queue();
  void release_ended();
  bool waits_for_company(int64_t running_rows);
  void admit();
  void start(std::span<Running> joining);
  void launch_step();
  void read(Flight& flight);

  std::shared_ptr<Executor> executor_;
  int most_rows_, most_tokens_, patience_;
  std::vector<Flight> flights_;  // A ring. It outlasts the programs, which wait for the device as they go.
  Programs programs_;
  Cache cache_;

  std::vector<std::shared_ptr<Request>> arrived_;
  std::deque<std::shared_ptr<Request>> waiting_;
  std::vector<Running> running_;
  std::atomic<bool> has_withdrawals_ = false;
  bool full_ = false;                       // The first that waits did not fit, and nothing has left since.
  int64_t held_steps_ = 0, held_rows_ = 0;  // Since the last requests joined: steps, and the rows that missed them.

  int64_t queued_ = 0, read_ = 0;
  StepInputs inputs_;
  std::vector<Event> events_;
};

}  // namespace weft::generation
