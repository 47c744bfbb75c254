// Only an index stays in memory: each example is read and collated anew when its batch is due.
#include "weft/tasks/training/job_data.h"

#include "weft/formats/checksum.h"
#include "weft/runtime/require.h"
#include "weft/runtime/split_mix.h"

namespace weft {
namespace {

constexpr size_t steps_ahead = 3;
constexpr int64_t examples_per_round = 4096;

/// What checking one example has found.
struct Verdict {
  std::string error;
  bool empty = true, cut = false;
  int64_t tokens = 0, group = 0;
  uint32_t checksum = 0;
};

uint32_t checksum_of(const Batch& batch) {
  uint32_t sum = 0;
  for (const auto* values : {&batch.ids, &batch.lengths, &batch.type_ids, &batch.target_ids, &batch.labels})
    sum = weft::checksum_of(std::as_bytes(std::span(*values)), sum);
  sum = weft::checksum_of(std::as_bytes(std::span(batch.features)), sum);
  if (batch.pixels.data) sum = weft::checksum_of(batch.pixels, sum);
  return weft::checksum_of(std::as_bytes(std::span(batch.scores)), sum);
}

/// The Trainer would refuse it too, but only at its step, and without its place.
void require_known_ids(const Batch& batch, const Facts& facts) {
  const auto require_below = [](int64_t size, int32_t id) {
    require(id >= 0 && id < size, "the id {} is not among the model's {}", id, size);
  };
  if (facts.graph) return;
  for (const int32_t id : batch.ids) require_below(facts.vocabulary_size, id);
  for (const int32_t label : batch.labels) {
    if (!batch.target_ids.empty()) require_below(facts.target_vocabulary_size, label);
    // A mask may have taken its place among the ids.
    if (facts.head == Head::masked_lm && label != ignored_label) require_below(facts.vocabulary_size, label);
  }
}

/// Calls `body`, and puts the example's place in front of its errors. Only then is that found, since it costs a read.
template <class Body>
auto at_example(const Examples& examples, int64_t index, const Body& body) try {
  return body();
} catch (const Error&) {
  return within(examples.place(index), []() -> decltype(body()) { throw; });
}

}  // namespace

DataSet::DataSet(const std::string& name, std::shared_ptr<const Examples> examples, const Model& model,
                 const CollatorOptions& collating, const TrainingJob& job, ThreadPool& pool,
                 const JobObserver& observer)
    : examples_(std::move(examples)), collator_(model, job.training.task.value(), collating) {
  const auto check = [&](int64_t index) -> Verdict {
    try {
      const std::optional<Batch> batch = collate(index, 0);
      if (!batch || batch->label_count() == 0) return {};
      at_example(*examples_, index, [&] { require_known_ids(*batch, model.facts()); });
      return {"", false, batch->truncated > 0, batch->tokens(), batch->group, checksum_of(*batch)};
    } catch (const OutOfMemory&) {
      throw;  // The record is not to blame, and must not be skipped.
    } catch (const Error& error) {
      return {.error = error.what()};
    }
  };
  int64_t cut = 0, empty = 0, bad = 0, group = 0;
  std::string first_cut, first_empty, first_error;
  for (int64_t begin = 0; begin < examples_->size(); begin += examples_per_round) {
    observer.on_activity(fmt::format("checking {}: {} of {} examples", name, begin, examples_->size()));
    std::vector<Verdict> verdicts(std::min(examples_per_round, examples_->size() - begin));
    pool.for_each(std::ssize(verdicts), [&](int64_t i) { verdicts[i] = check(begin + i); });
    for (int64_t index = begin; index < begin + std::ssize(verdicts); ++index) {
      Verdict& verdict = verdicts[index - begin];
      if (!verdict.empty && !indices_.empty() && verdict.group != group)
        verdict.error = fmt::format("{}: the record has {} negatives, but those before it have {}",
                                    examples_->place(index), verdict.group - 2, group - 2);
      if (!verdict.error.empty()) {
        require(job.skip_bad_records, "{}", verdict.error);
        if (bad++ == 0) first_error = verdict.error;
      } else if (verdict.empty) {
        if (empty++ == 0) first_empty = examples_->place(index);
      } else {
        if (verdict.cut && cut++ == 0) first_cut = examples_->place(index);
        group = verdict.group;
        indices_.push_back(index);
        tokens_.push_back(verdict.tokens);
        checksum_ = weft::checksum_of(std::as_bytes(std::span(&verdict.checksum, 1)), checksum_);
      }
    }
  }
  require(size() > 0, "{}: holds no example to learn from{}{}", name,
          bad ? "; the first bad one is " : ": each is blank, or has nothing to predict", first_error);
  const auto warn = [&](int64_t count, std::string_view verb, std::string_view reason, const std::string& first) {
    if (count)
      job.model_options.log(LogLevel::warning, fmt::format("{} {} of {} examples {}; the first is {}", verb, count,
                                                           examples_->size(), reason, first));
  };
  warn(cut, "cut", "to the longest allowed", first_cut);
  warn(empty, "skipped", "with nothing to learn from", first_empty);
  warn(bad, "skipped", "as bad", first_error);
}

std::optional<Batch> DataSet::collate(int64_t index, uint64_t seed) const {
  const std::optional<TrainingExample> example = examples_->at(index);
  if (!example) return std::nullopt;
  return at_example(*examples_, index, [&] { return collator_(*example, split_mix(seed, index)); });
}

DataSet DataSet::take(int64_t count, bool from_end) {
  DataSet taken = *this;
  const std::vector<int64_t> indices = std::exchange(indices_, {});
  const std::vector<int32_t> tokens = std::exchange(tokens_, {});
  taken.indices_.clear();
  taken.tokens_.clear();
  const int64_t all = std::ssize(indices);
  for (int64_t i = 0, share = 0; i < all; ++i, share = (share + count) % all) {
    DataSet& into = (from_end ? i >= all - count : share + count >= all) ? taken : *this;
    into.indices_.push_back(indices[i]);
    into.tokens_.push_back(tokens[i]);
  }
  return taken;
}

Batch DataSet::batch(std::span<const int64_t> members, uint64_t seed, ThreadPool& pool, uint64_t turn) const {
  std::vector<Batch> parts(members.size());
  {
    const std::lock_guard lock(*pool_turn_);
    pool.for_each(std::ssize(parts), [&](int64_t i) { parts[i] = collate(indices_[members[i]], seed).value(); });
  }
  Batch batch = join(parts);
  examples_->complete(batch, split_mix(seed, turn));
  return batch;
}

PreparedStep Prefetcher::next() {
  while (ahead_.size() <= steps_ahead) {
    StepExamples step = order_.step_at(position_);
    position_ = step.after;
    share_(step);
    ahead_.push_back(std::async(std::launch::async, [this, step = std::move(step)] {
      PreparedStep prepared{.after = step.after};
      for (const auto& members : step.batches)
        prepared.batches.push_back(data_.batch(members, split_mix(seed_, step.epoch), pool_, step.after.taken));
      return prepared;
    }));
  }
  std::future<PreparedStep> first = std::move(ahead_.front());
  ahead_.pop_front();
  return first.get();
}

}  // namespace weft
