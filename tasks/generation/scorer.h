// The log-probabilities of given tokens.
#pragma once

#include <mutex>

#include "weft/tasks/generation/feeder.h"
#include "weft/tasks/generation/prompt_reader.h"

namespace weft::generation {

/// The model runs in two parts. The body leaves its hidden states in the executor's state, and the head takes a few
/// rows of them at a time, so that the logits' memory does not grow with the text.
class Scorer {
 public:
  Scorer(const Ensemble& model, std::shared_ptr<Executor> executor, int64_t most_tokens);

  /// Fills `scores[i]` from `texts[i]`, unless it has an error already. Safe to call from many threads.
  void score(std::span<const ScoredText> texts, const ScoreOptions& options, std::span<Score> scores);

 private:
  /// The model reads `text.ids` from `begin` up to `end`, and predicts those from `first` to `end` inclusive.
  struct Window {
    const ScoredText* text = nullptr;
    Score* score = nullptr;
    int64_t begin = 0, first = 0, end = 0;

    int64_t tokens() const { return std::ssize(text->source) + end - begin; }
  };

  size_t room() const;
  int64_t batch_tokens() const;
  void run(std::span<const Window> windows);
  std::vector<float> log_probabilities(std::span<const int32_t> tokens);

  const Ensemble& model_;
  std::shared_ptr<Executor> executor_;
  int64_t most_tokens_;
  std::mutex mutex_;  // Guards the hidden states between the two parts.
  Program body_, head_;
};

}  // namespace weft::generation
