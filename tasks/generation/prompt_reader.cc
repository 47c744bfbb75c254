// Tokenizes, checks ids, and applies the limits on length.
#include "weft/tasks/generation/prompt_reader.h"

#include <algorithm>

#include "weft/runtime/require.h"

namespace weft::generation {

Encoding PromptReader::encode(std::string_view text, const EncodeOptions& options) const {
  if (!tokenizer_) fail("the model has no tokenizer: give token ids in place of text");
  return tokenizer_->encode(text, options);
}

Encoding PromptReader::read_text(const Prompt& prompt, size_t max_length) const {
  Encoding encoding = prompt.ids ? Encoding{*prompt.ids} : encode(prompt.text, {.max_length = max_length});
  model_.source().check(encoding.ids, "the prompt");
  return encoding;
}

/// A source loses its end, but not the token that closes it.
Encoding PromptReader::read_source(const Prompt& prompt, bool truncate) const {
  int64_t positions = model_.source().positions;
  // T5 takes any length, and so is cut where transformers would cut it.
  if (truncate && positions == INT32_MAX && tokenizer_) positions = tokenizer_->model_max_length().value_or(positions);
  Encoding source = read_text(prompt, truncate ? positions : 0);
  if (std::ssize(source.ids) <= positions) return source;
  require(truncate, "the prompt has {} tokens, but the model has {} positions; truncate would cut it",
          source.ids.size(), positions);
  const bool closed = defaults_.eos_token_id && std::ranges::count(*defaults_.eos_token_id, source.ids.back());
  source.ids.erase(source.ids.begin() + positions - closed, source.ids.end() - closed);
  source.truncated = true;
  return source;
}

std::optional<std::vector<int32_t>> PromptReader::read_target(const Prompt& prompt, bool add_special_tokens) const {
  std::optional<std::vector<int32_t>> ids = prompt.target_ids;
  if (!ids && prompt.target)
    ids = encode(*prompt.target, {.add_special_tokens = add_special_tokens, .target = true}).ids;
  if (ids) model_.target().check(*ids, "the target");
  return ids;
}

int32_t PromptReader::start_token(const GenerateOptions& asked) const {
  std::optional<int32_t> id = asked.bos_token_id ? asked.bos_token_id : defaults_.bos_token_id;
  if (model_.has_encoder())
    for (const GenerateOptions* options : {&defaults_, &asked})
      if (options->decoder_start_token_id) id = options->decoder_start_token_id;
  if (!id)
    fail("{}", model_.has_encoder() ? "the model has no decoder_start_token_id"
                                    : "the prompt is empty, and the model has no bos_token_id to stand for it");
  model_.target().check({&*id, 1}, "the first token");
  return *id;
}

Opening PromptReader::to_generate(const Prompt& prompt, const GenerateOptions& asked, const Settings& settings) const {
  Opening opening;
  if (model_.has_encoder()) {
    Encoding source = read_source(prompt, asked.truncate);
    opening.source = std::move(source.ids), opening.truncated = source.truncated;
    if (opening.source.empty()) return opening;
  } else {
    opening.prompt = read_text(prompt).ids;
  }
  std::vector<int32_t>& ids = opening.prompt;
  if (ids.empty()) ids = {start_token(asked)};
  const auto wanted = [&] {
    return settings.longest.new_tokens(std::ssize(ids), std::ssize(model_.has_encoder() ? opening.source : ids));
  };

  // The last new token needs no position, but only fairseq makes use of that.
  const int64_t positions = model_.target().positions, longest = positions + (settings.rules == SearchRules::fairseq);
  if (std::ssize(ids) >= longest) {
    require(asked.truncate && longest > 1,
            "the prompt has {} tokens, which leaves none of the model's {} positions; truncate would cut it",
            ids.size(), positions);
    // It loses its start, but not the token that opens it, and leaves up to half of the positions to new tokens.
    const int64_t room = settings.longest.counts_prompt ? longest / 2 : std::min(wanted(), longest / 2);
    const bool opened = ids.front() == defaults_.bos_token_id && longest - room > 1;
    ids.erase(ids.begin() + opened, ids.end() - (longest - room - opened));
    opening.truncated = true;
  }
  require(wanted() > 0, "max_length is {}, but the prompt has {} tokens already; set max_new_tokens",
          settings.longest.count, ids.size());
  opening.limit = std::min(wanted(), longest - std::ssize(ids));

  opening.prefix = read_target(prompt, false).value_or(std::vector<int32_t>());
  const bool forces_start = settings.forced_bos && ids.size() == 1;
  if (forces_start && !opening.prefix.empty() && opening.prefix[0] == settings.forced_bos)
    opening.prefix.erase(opening.prefix.begin());
  require(std::ssize(opening.prefix) + forces_start <= opening.limit,
          "the target has {} tokens, but at most {} may be generated", opening.prefix.size() + forces_start,
          opening.limit);
  return opening;
}

ScoredText PromptReader::to_score(const Prompt& prompt, bool truncate) const {
  const std::optional<std::vector<int32_t>> target = read_target(prompt, model_.has_encoder());
  ScoredText text;
  if (model_.has_encoder()) {
    if (!target) fail("a model with an encoder scores a target given its source, and this input has no target");
    require(std::ssize(*target) <= model_.target().positions,
            "the target has {} tokens, but the model has {} positions", target->size(), model_.target().positions);
    Encoding source = read_source(prompt, truncate);
    require(!source.ids.empty(), "the source has no tokens");
    text.source = std::move(source.ids), text.truncated = source.truncated;
  } else {
    text.ids = read_text(prompt).ids;
  }
  if (!target) return text;
  if (text.ids.empty()) text.ids = {start_token({})};
  text.first = std::ssize(text.ids);
  text.ids.insert(text.ids.end(), target->begin(), target->end());
  return text;
}

}  // namespace weft::generation
