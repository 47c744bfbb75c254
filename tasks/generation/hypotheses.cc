// Where the sets of rules differ: the length penalty, which hypotheses are kept, and when the search ends.
#include "weft/tasks/generation/hypotheses.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/runtime/require.h"

namespace weft::generation {

Hypotheses::Hypotheses(std::shared_ptr<const Settings> settings, int limit)
    : settings_(std::move(settings)),
      limit_(limit),
      pools_(settings_->search.separate_groups ? settings_->search.groups : 1) {}

float Hypotheses::score(float sum, int length) const {
  const SearchRules rules = settings_->rules;
  const double base = rules == SearchRules::gnmt ? (5.0 + length) / 6 : length + (rules == SearchRules::opennmt);
  return sum / static_cast<float>(std::pow(base, settings_->length_penalty));
}

void Hypotheses::offer(Pool& pool, const Extension& extension, FinishReason reason, bool displaces) const {
  if (extension.token < 0 || (pool.ended.size() == pool_size() && !displaces)) return;
  const Ended ended{extension, length_, score(extension.sum, length_), reason};
  // Under GNMT's rules, a hypothesis that was cut off only fills a place that none has reached by itself.
  const bool comes_last = settings_->rules == SearchRules::gnmt && !displaces;
  pool.ended.insert(
      comes_last ? pool.ended.end() : std::ranges::upper_bound(pool.ended, ended.score, std::greater(), &Ended::score),
      ended);
  if (pool.ended.size() > pool_size()) pool.ended.pop_back();
}

void Hypotheses::offer_beams(int pool, FinishReason reason) {
  const bool displaces = settings_->rules == SearchRules::transformers || settings_->rules == SearchRules::opennmt;
  for (int index = pool; length_ > 0 && index < settings_->search.beams; index += std::ssize(pools_))
    offer(pools_[pool], beam(length_, index), reason, displaces);
  pools_[pool].closed = true;
}

bool Hypotheses::is_final(const Pool& pool, float best_sum) const {
  if (best_sum == -INFINITY) return true;
  if (settings_->rules == SearchRules::opennmt) {
    const auto leads = [&](const Ended& ended) { return ended.length == length_ && ended.last.sum >= best_sum; };
    return std::ssize(pool.ended) >= settings_->returned && std::ranges::any_of(pool.ended, leads);
  }
  if (settings_->rules == SearchRules::gnmt)
    return std::ssize(pool.ended) >= settings_->returned &&
           pool.ended[settings_->returned - 1].score >
               score(best_sum, settings_->length_penalty > 0 ? limit_ : length_);
  if (pool.ended.size() < pool_size()) return false;
  if (settings_->rules == SearchRules::fairseq || settings_->early_stopping == EarlyStopping::yes) return true;
  const bool may_grow = settings_->early_stopping == EarlyStopping::never && settings_->length_penalty > 0;
  return pool.ended.back().score >= score(best_sum, may_grow ? limit_ : length_);
}

void Hypotheses::extend(std::span<const SearchRecord> records, bool forced_end) {
  constexpr int usual_length = 1024;
  if (length_++ == 0) trail_.reserve(std::min(limit_, usual_length) * records.size());
  for (const SearchRecord& record : records) {
    require(record.finite, "the model's output for new token {} is not finite", length_);
    trail_.push_back(record.next);
  }

  const bool separate = settings_->search.separate_groups;
  for (int index = 0; index < std::ssize(pools_); ++index) {
    Pool& pool = pools_[index];
    if (pool.closed) continue;
    float best_sum = -INFINITY;
    for (size_t row = index; row < records.size(); row += pools_.size()) {
      const SearchRecord& record = records[row];
      offer(pool, record.ended, forced_end ? FinishReason::length : FinishReason::eos,
            settings_->rules != SearchRules::fairseq);
      best_sum = std::max(best_sum, record.next.sum);
      // Groups come from an older search of transformers', which also counts what has just ended...
      if (separate) best_sum = std::max(best_sum, record.ended.sum);
    }
    pool.closed = is_final(pool, best_sum);
    // ...and which does not look at the limit once a group has closed.
    if (length_ == limit_ && !(separate && pool.closed)) offer_beams(index, FinishReason::length);
  }
  require(!done() || std::ranges::any_of(pools_, [](const Pool& pool) { return !pool.ended.empty(); }),
          "the options rule out every choice for new token {}", length_);
}

void Hypotheses::cancel() {
  for (int index = 0; index < std::ssize(pools_); ++index)
    if (!pools_[index].closed) offer_beams(index, FinishReason::cancelled);
  if (length_ == 0) pools_[0].ended.push_back({.reason = FinishReason::cancelled});
}

bool Hypotheses::done() const { return std::ranges::all_of(pools_, &Pool::closed); }

uint64_t Hypotheses::closed_groups() const {
  uint64_t bits = 0;
  for (size_t index = 0; index < pools_.size(); ++index) bits |= uint64_t{pools_[index].closed} << index;
  return bits;
}

Hypothesis Hypotheses::trace(const Ended& ended) const {
  Hypothesis hypothesis{.ids = std::vector<int32_t>(ended.length),
                        .score = ended.score,
                        .finish_reason = ended.reason,
                        .logprobs = std::vector<float>(ended.length)};
  Extension link = ended.last;
  for (int length = ended.length; length > 0; --length) {
    hypothesis.ids[length - 1] = link.token;
    hypothesis.logprobs[length - 1] = link.logprob;
    if (length > 1) link = beam(length - 1, link.parent);
  }
  if (!settings_->search.rules.normalize)
    hypothesis.score = std::accumulate(hypothesis.logprobs.begin(), hypothesis.logprobs.end(), 0.0);
  return hypothesis;
}

std::vector<Hypothesis> Hypotheses::best() const {
  std::vector<Ended> all;
  for (const Pool& pool : pools_) all.insert(all.end(), pool.ended.begin(), pool.ended.end());
  if (pools_.size() > 1) std::ranges::stable_sort(all, std::greater(), &Ended::score);
  std::vector<Hypothesis> best;
  for (const Ended& ended : std::span(all).first(std::min<size_t>(all.size(), settings_->returned)))
    best.push_back(trace(ended));
  return best;
}

Hypothesis Hypotheses::stopped_after(int length) const {
  const Extension& last = beam(length, 0);
  return trace({last, length, score(last.sum, length), FinishReason::stop});
}

}  // namespace weft::generation
