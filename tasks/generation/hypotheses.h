// The host's side of one search: it follows the device's records, keeps what has ended, and says when to stop.
#pragma once

#include <span>
#include <vector>

#include "weft/tasks/generation/settings.h"

namespace weft::generation {

class Hypotheses {
 public:
  /// `limit` is the most new tokens.
  Hypotheses(std::shared_ptr<const Settings> settings, int limit);

  /// Takes the next step's records, one for each beam. `forced_end` says that the limit chose its tokens.
  /// Throws if the model's output was not finite, or if the rules left no token.
  void extend(std::span<const SearchRecord> records, bool forced_end);
  /// Ends the search with the beams as they stand.
  void cancel();

  bool done() const;
  /// A bit for each group that is a search of its own and has ended.
  uint64_t closed_groups() const;

  /// Best first, and without text.
  std::vector<Hypothesis> best() const;
  /// What the first beam was after `length` tokens.
  Hypothesis stopped_after(int length) const;

 private:
  struct Ended {
    Extension last;
    int length = 0;
    float score = 0;
    FinishReason reason = FinishReason::eos;
  };

  struct Pool {
    std::vector<Ended> ended;  // Best first.
    bool closed = false;
  };

  const Extension& beam(int length, int index) const { return trail_[(length - 1) * settings_->search.beams + index]; }
  size_t pool_size() const { return settings_->search.beams / pools_.size(); }
  float score(float sum, int length) const;
  void offer(Pool& pool, const Extension& extension, FinishReason reason, bool displaces) const;
  void offer_beams(int pool, FinishReason reason);
  bool is_final(const Pool& pool, float best_sum) const;
  Hypothesis trace(const Ended& ended) const;

  std::shared_ptr<const Settings> settings_;
  int limit_, length_ = 0;
  std::vector<Extension> trail_;  // [length, beams]: each beam after each step.
  std::vector<Pool> pools_;       // One, or one for each separate group.
};

}  // namespace weft::generation
