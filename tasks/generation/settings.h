// A call's options, laid over the checkpoint's and checked.
#pragma once

#include "weft/ops/search/step.h"
#include "weft/tasks/generation/defaults.h"
#include "weft/tasks/generation/ensemble.h"

namespace weft::generation {

/// A number of new tokens, which may depend on the prompt.
struct Length {
  int64_t count = 0;
  bool counts_prompt = false;
  double per_source_token = 0;
  int64_t most = INT32_MAX;

  int64_t new_tokens(int64_t prompt, int64_t source) const;
};

struct Settings {
  /// Throws if no prompt could be served with these options.
  Settings(const GenerateOptions& asked, const GenerationDefaults& defaults, const Ensemble& model);

  Length longest, shortest;

  SearchRules rules = SearchRules::transformers;
  float length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::no;
  int returned = 1;
  /// What all steps of all requests share. The rest of it is Request's to fill in.
  SearchRequest search;

  std::vector<int32_t> ends;
  std::vector<int32_t> banned_at_start;
  std::vector<std::vector<int32_t>> banned;
  std::optional<int32_t> forced_bos, forced_eos;
  std::vector<std::string> stop_strings;

  bool samples() const { return search.sampling.sharpness > 0; }
  /// Whether each step's token is sure to be part of the result.
  bool settles_at_once() const { return search.beams == 1 && search.may_end == 1; }
};

}  // namespace weft::generation
