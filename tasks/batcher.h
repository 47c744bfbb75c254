// The queue in which the inputs of all threads join into batches.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <vector>

#include "weft/tasks/pass.h"

namespace weft {

/// One input on its way through a pass.
struct Example : Outcome {
  Encoding encoding;
  std::vector<int32_t> target_ids;
  Tensor pixels;                     ///< [1, channels, height, width], on the host. Dropped once it has run.
  std::vector<float> features;       ///< [tokens, count]. The ids then only count its rows.
  int32_t skipped = 0, padding = 0;  ///< Its Margins.

  std::vector<float> values;  ///< Its rows of the pass's output.

  void fail(Failure failure) { Failure::operator=(std::move(failure)); }
  /// Throws its error, if it has one, as that of "`noun` `index`".
  void require_success(std::string_view noun, int64_t index) const;
};

/// It has no thread of its own: the callers take turns to launch and collect batches, whoever's inputs those hold. So a
/// lone caller meets no hand-over, and the inputs that arrive while one batch runs make the next.
class Batcher {
 public:
  /// Fills in example `i`, or throws to fail it alone. It is called on the pool, while earlier batches run.
  using Prepare = std::function<void(size_t i, Example& example)>;

  /// A batch holds at most `batch_tokens` tokens, or else one input; 0 chooses by the device.
  Batcher(ForwardPass pass, Facts facts, int64_t batch_tokens);

  ForwardPass& pass() { return pass_; }

  /// Returns `count` examples, each with finite `values` or with an `error`. Once `cancel` is stopped, those
  /// that are not yet on the device fail. If the host has no memory left even for the queue, all calls in it throw.
  std::vector<Example> run(size_t count, const Prepare& prepare, const std::stop_token& cancel = {});

 private:
  struct Call {
    int64_t era = 0;  // In which it has joined.
    int64_t unfinished = 0;
  };

  struct Ticket {
    Example* example;
    Call* call;
    bool alone = false;  // It failed in company, and gets a batch to itself.
  };

  // A batch on the device, and where its output lands.
  struct Flight {
    std::vector<Ticket> tickets;
    Buffer landing;
    Marker landed;
  };

  using Lock = std::unique_lock<std::mutex>;

  void complete(Example& example) const;
  void run_rounds(std::span<Example> examples, const Prepare& prepare, const std::stop_token& cancel, Call& call);
  template <class Done>
  void work_until(Lock& lock, const Call& call, const Done& done);
  void withdraw(Call& call, const char* cause);
  void drop_all();
  void take_batch(std::vector<Ticket>& tickets);
  void launch(Lock& lock, Flight& flight);
  void enqueue(Flight& flight);
  void collect(Lock& lock, Flight& flight);
  void read_output(const Flight& flight) const;
  void put_back(const Ticket& ticket);

  ForwardPass pass_;
  Facts facts_;
  int64_t full_budget_;

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  bool turn_taken_ = false;
  std::deque<Ticket> waiting_;
  int64_t waiting_tokens_ = 0;
  int64_t budget_;   // Below the full one after memory ran out, until the queue is empty.
  int64_t era_ = 0;  // Raised when all tickets are dropped.

  // These belong to the thread whose turn it is.
  std::vector<Flight> flights_;  // A ring.
  size_t launched_ = 0, collected_ = 0;
  std::vector<int32_t> ids_, type_ids_, lengths_, target_ids_, target_lengths_, skipped_, padding_;
  std::vector<float> pixels_, features_;
};

}  // namespace weft
