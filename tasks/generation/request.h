// One search: what it starts from, and the rules of each of its steps.
#pragma once

#include <atomic>

#include "weft/tasks/generation/hypotheses.h"

namespace weft::generation {

struct Inbox;

/// A prompt as tokens, known to fit the model.
struct Opening {
  std::vector<int32_t> source;  ///< What the encoder reads, if there is one.
  std::vector<int32_t> prompt;  ///< What the decoder starts from: one token at least.
  std::vector<int32_t> prefix;  ///< The first new tokens, if they are given.
  int limit = 0;                ///< The most new tokens; 0 if there is nothing to translate.
  bool truncated = false;
};

/// Values for the search's state.
struct CellWrites {
  std::vector<int32_t> cells, values;
};

/// Its cells lie in one run:
///   each beam's sum | end tokens | ranges of banned sequences | their tokens | lists | with beams, the lists again
/// The ranges go from those banned at the start, through those banned always, to the end tokens, so that each step's
/// are one run. A step reads one copy of the lists and writes the other, which needs no order among the beams.
class Request {
 public:
  /// Its noise depends on `seed`, on the opening, and on which `sample` of that prompt it is.
  Request(std::shared_ptr<const Settings> settings, Opening opening, uint64_t seed, int sample);

  const Settings& settings() const { return *settings_; }
  const Opening& opening() const { return opening_; }
  int beams() const { return settings_->search.beams; }
  /// The prompt's tokens before its last, which goes through the first step.
  int prefilled() const { return std::ssize(opening_.prompt) - 1; }
  bool has_source() const { return !opening_.source.empty(); }
  /// What the model reads before the first step: the source, or else those tokens.
  std::span<const int32_t> first_pass() const {
    return has_source() ? std::span(opening_.source) : std::span(opening_.prompt).first(prefilled());
  }

  // The most that it takes from the cache.
  int64_t slots() const { return prefilled() + int64_t{beams()} * opening_.limit; }
  int64_t cells() const { return lists_ + (beams() > 1 ? 2 : 1) * copy_size(); }

  /// The state before the first step, for cells that start at `base` and a prompt whose keys lie in `slots`.
  void write_cells(int32_t base, std::span<const int32_t> slots, CellWrites& writes) const;
  SearchRequest step(int32_t base, int index, int first_row) const;
  /// Where a beam's lists start in that step.
  int32_t list(int32_t base, int index, int beam) const;
  /// Whether the limit forces that step's token.
  bool forces_end(int index) const;

  // The batch writes these, and leaves them alone once it has reported the end.
  Hypotheses hypotheses;
  Failure failure;
  bool over = false;

  // Its caller's.
  size_t number = 0;                    ///< Among the requests of its call.
  Inbox* inbox = nullptr;               ///< Where its events go.
  bool watched = false;                 ///< Whether each token is an event.
  std::atomic<bool> withdrawn = false;  ///< Its caller wants no more of it.

 private:
  int64_t history() const { return std::ssize(opening_.prompt) + opening_.limit; }
  int64_t copy_size() const { return 2 * history() * beams(); }
  void force(int index, TokenRules& rules) const;

  std::shared_ptr<const Settings> settings_;
  Opening opening_;
  int64_t shortest_;
  uint64_t key_;
  int64_t lists_;  // The cells before the lists.
};

}  // namespace weft::generation
