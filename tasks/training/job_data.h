// Examples that have been checked, and the batches that other threads make of them.
#pragma once

#include <deque>
#include <future>
#include <mutex>

#include "weft/formats/data_order.h"
#include "weft/runtime/thread_pool.h"
#include "weft/tasks/training/job_examples.h"

namespace weft {

/// The usable ones of some examples. Copies share those.
class DataSet {
 public:
  /// Collates every example once, so that a bad one is found before the first step, and logs what is cut or skipped.
  DataSet(const std::string& name, std::shared_ptr<const Examples> examples, const Model& model,
          const CollatorOptions& collating, const TrainingJob& job, ThreadPool& pool, const JobObserver& observer);

  int64_t size() const { return std::ssize(indices_); }
  const std::vector<int32_t>& tokens() const { return tokens_; }
  /// Of what the model reads, and so blind to how the file spells it.
  uint32_t checksum() const { return checksum_; }

  /// Moves `count` examples to a new set: the last ones, or ones that are spread evenly.
  DataSet take(int64_t count, bool from_end);

  /// `seed` and an example's place decide what masked-lm hides of it; `seed` and `turn`, which neighbours a node reads.
  Batch batch(std::span<const int64_t> members, uint64_t seed, ThreadPool& pool, uint64_t turn = 0) const;

 private:
  std::optional<Batch> collate(int64_t index, uint64_t seed) const;

  std::shared_ptr<const Examples> examples_;
  Collator collator_;
  std::vector<int64_t> indices_;
  std::vector<int32_t> tokens_;
  uint32_t checksum_ = 0;
  // Steps that are prepared together take turns at the pool. One that found it busy would decode its batch alone.
  std::shared_ptr<std::mutex> pool_turn_ = std::make_shared<std::mutex>();
};

struct PreparedStep {
  std::vector<Batch> batches;
  DataPosition after;
};

/// Stays a few steps ahead of its reader.
class Prefetcher {
 public:
  /// The first three must outlive it. `share` leaves in a step what this rank computes.
  Prefetcher(const DataSet& data, DataOrder& order, ThreadPool& pool, uint64_t seed,
             std::function<void(StepExamples&)> share, DataPosition start = {})
      : data_(data), order_(order), pool_(pool), seed_(seed), share_(std::move(share)), position_(start) {}

  PreparedStep next();

 private:
  const DataSet& data_;
  DataOrder& order_;
  ThreadPool& pool_;
  uint64_t seed_;
  std::function<void(StepExamples&)> share_;
  DataPosition position_;
  std::deque<std::future<PreparedStep>> ahead_;
};

}  // namespace weft
