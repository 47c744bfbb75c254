// What callers ask of generation and scoring, and what they get back.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tasks/failure.h"

namespace weft {

/// Whose beam search to follow: how a hypothesis is scored, when it counts as finished, and when the search ends.
enum class SearchRules { transformers, fairseq, gnmt, opennmt };

/// transformers' `early_stopping`: false, true and "never".
enum class EarlyStopping { no, yes, never };

enum class FinishReason {
  eos,        ///< The model ended its text.
  length,     ///< A limit on the length did.
  stop,       ///< A stop string did.
  cancelled,  ///< The caller did.
};

std::string to_string(SearchRules rules);
std::string to_string(FinishReason reason);
SearchRules parse_search_rules(std::string_view name);
/// Reads `true`, `false` or `never`.
EarlyStopping parse_early_stopping(std::string_view name);

/// A text to continue or translate, or to score.
struct Prompt {
  std::string text;
  std::optional<std::vector<int32_t>> ids;  ///< In place of `text`, with its special tokens. Needs no tokenizer.
  /// For `generate`, what the output must start with. For `score`, what is scored, given `text`.
  std::optional<std::string> target;
  std::optional<std::vector<int32_t>> target_ids;  ///< In place of `target`.
};

/// Tokens that can no longer change. The pieces of one output, joined, are its `ids` and its `text`.
struct StreamPiece {
  size_t input = 0;  ///< Which of the call's prompts it belongs to.
  std::vector<int32_t> ids;
  std::string text;  ///< Whole characters; it may be empty.
};

/// The names and meanings are transformers'. What is unset comes from the checkpoint.
struct GenerateOptions {
  std::optional<int> max_new_tokens;  ///< 256 if the checkpoint sets no length.
  std::optional<int> min_new_tokens;
  std::optional<int> max_length;  ///< Counts the prompt or the decoder's start, as `min_length` does.
  std::optional<int> min_length;

  std::optional<int> num_beams;
  std::optional<float> length_penalty;  ///< fairseq's `lenpen`, and the alpha of GNMT and OpenNMT.
  std::optional<EarlyStopping> early_stopping;
  std::optional<int> num_return_sequences;  ///< The best beams, or independent samples.
  std::optional<int> num_beam_groups;
  std::optional<float> diversity_penalty;  ///< Taken from a token for each beam of an earlier group that chose it.
  std::optional<float> sibling_penalty;    ///< Taken from a beam's k-th best token k times: fairseq's `diversity_rate`.

  std::optional<bool> do_sample;  ///< If unset, `temperature`, `top_k`, `top_p` or `min_p` turns it on.
  std::optional<float> temperature;
  std::optional<int> top_k;  ///< 0 keeps every token.
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<uint64_t> seed;  ///< If unset, one is drawn for each prompt.

  std::optional<float> repetition_penalty;
  std::optional<int> no_repeat_ngram_size;
  std::optional<std::vector<std::vector<int32_t>>> bad_words_ids;
  std::optional<std::vector<int32_t>> suppress_tokens;
  std::optional<std::vector<int32_t>> begin_suppress_tokens;
  std::optional<bool> renormalize_logits;

  std::optional<int32_t> bos_token_id;               ///< Stands for an empty prompt.
  std::optional<std::vector<int32_t>> eos_token_id;  ///< With an empty list, only the length ends a text.
  std::optional<int32_t> decoder_start_token_id;
  std::optional<int32_t> forced_bos_token_id;  ///< -1 turns the checkpoint's off, as for `forced_eos_token_id`.
  std::optional<int32_t> forced_eos_token_id;
  std::optional<std::vector<std::string>> stop_strings;  ///< The text ends before the first of them.

  std::optional<SearchRules> rules;
  // For fairseq's rules: at most `max_len_a * source length + max_len_b` tokens come before the EOS. For OpenNMT's,
  // that counts the EOS, and the checkpoint's `max_new_tokens` caps it.
  std::optional<double> max_len_a;
  std::optional<int> max_len_b;
  std::optional<float> unkpen;  ///< Taken from the log-probability of `unk_token_id`.
  std::optional<int32_t> unk_token_id;
  std::optional<int32_t> pad_token_id;  ///< fairseq's rules never choose it.

  bool truncate = false;  ///< Cut a prompt that the model has no room for, in place of refusing it.
  bool skip_special_tokens = true;

  /// Called on the caller's thread with each piece of the best output. A beam search has one piece, at its end.
  std::function<void(const StreamPiece&)> on_piece;
  std::stop_token cancel;  ///< Once it is stopped, the call returns what it has.
};

struct Hypothesis {
  std::string text;          ///< Empty if the model has no tokenizer.
  std::vector<int32_t> ids;  ///< The new tokens, with the final EOS.
  float score = 0;           ///< A beam's score, with its length penalty; or else the sum of `logprobs`.
  FinishReason finish_reason = FinishReason::length;
  std::vector<float> logprobs;  ///< The model's log-probability of each token, before any rule.
};

/// The best hypothesis, and the others that `num_return_sequences` asked for.
struct Generation : Hypothesis, Failure {
  std::vector<Hypothesis> alternatives;
  std::optional<uint64_t> seed;  ///< If it was sampled.
  int64_t prompt_tokens = 0;
  bool truncated = false;
};

struct ScoreOptions {
  int window = 0;         ///< The most tokens that the model sees at once; 0 for as many as it can.
  int stride = 0;         ///< How far the window moves over a longer text; 0 for half of it.
  bool truncate = false;  ///< Cut a source that an encoder has no room for, in place of refusing it.
};

struct Score : Failure {
  double logprob = 0;  ///< The natural logarithm of the probability of `ids`.
  int64_t tokens = 0;
  double perplexity = 1;
  std::vector<int32_t> ids;  ///< The scored tokens: the target, or else all of the text but its first token.
  std::vector<float> logprobs;
  bool truncated = false;
};

}  // namespace weft
