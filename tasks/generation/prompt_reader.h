// Prompts to tokens that are known to fit the model.
#pragma once

#include "weft/tasks/generation/request.h"

namespace weft::generation {

/// A text to score. Each token of `ids` from `first` on is scored, given those before it and the source.
struct ScoredText {
  std::vector<int32_t> source, ids;
  int64_t first = 1;
  bool truncated = false;
};

/// Each method throws if its prompt is unusable.
class PromptReader {
 public:
  /// The arguments must outlive it.
  PromptReader(const Ensemble& model, const std::optional<Tokenizer>& tokenizer, const GenerateOptions& defaults)
      : model_(model), tokenizer_(tokenizer), defaults_(defaults) {}

  Opening to_generate(const Prompt& prompt, const GenerateOptions& asked, const Settings& settings) const;
  ScoredText to_score(const Prompt& prompt, bool truncate) const;

 private:
  Encoding encode(std::string_view text, const EncodeOptions& options) const;
  Encoding read_text(const Prompt& prompt, size_t max_length = 0) const;
  Encoding read_source(const Prompt& prompt, bool truncate) const;
  std::optional<std::vector<int32_t>> read_target(const Prompt& prompt, bool add_special_tokens) const;
  int32_t start_token(const GenerateOptions& asked) const;

  const Ensemble& model_;
  const std::optional<Tokenizer>& tokenizer_;
  const GenerateOptions& defaults_;
};

}  // namespace weft::generation
