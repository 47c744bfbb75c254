// Which value each option takes, and which combinations are refused.
#include "weft/tasks/generation/settings.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "weft/runtime/require.h"

namespace weft::generation {
namespace {

using Options = GenerateOptions;

constexpr int default_new_tokens = 256, default_max_len_b = 200, default_top_k = 50;
constexpr int most_groups = 8 * sizeof SearchRequest::closed_groups;

/// The caller's options in front of the checkpoint's.
struct Choices {
  const Options &asked, &defaults;

  template <class T>
  const std::optional<T>& find(std::optional<T> Options::*option) const {
    return asked.*option ? asked.*option : defaults.*option;
  }

  template <class T>
  T get(std::optional<T> Options::*option, std::type_identity_t<T> fallback = {}) const {
    return find(option).value_or(std::move(fallback));
  }

  template <class T>
  T number(std::string_view name, std::optional<T> Options::*option, std::type_identity_t<T> fallback,
           std::type_identity_t<T> least = std::numeric_limits<T>::lowest(),
           std::type_identity_t<T> most = std::numeric_limits<T>::max()) const {
    const T value = get(option, fallback);
    require(std::isfinite(value), "{} must be a finite number", name);
    require(value >= least, "{} must be at least {}, not {}", name, least, value);
    require(value <= most, "{} must be at most {}, not {}", name, most, value);
    return value;
  }
};

std::optional<Length> length_from(std::optional<int> new_tokens, std::optional<int> total) {
  if (new_tokens) return Length{*new_tokens};
  if (total) return Length{*total, true};
  return std::nullopt;
}

void choose_lengths(Settings& settings, const Choices& choices) {
  choices.number("max_new_tokens", &Options::max_new_tokens, 1, 1);
  choices.number("max_length", &Options::max_length, 1, 1);
  choices.number("min_new_tokens", &Options::min_new_tokens, 0, 0);
  choices.number("min_length", &Options::min_length, 0, 0);
  const auto& [asked, defaults] = choices;
  const bool fairseq = settings.rules == SearchRules::fairseq;

  Length by_source{choices.number("max_len_b", &Options::max_len_b, default_max_len_b, 0), false,
                   choices.number("max_len_a", &Options::max_len_a, 0, 0)};
  if (settings.rules == SearchRules::opennmt)
    by_source.most = defaults.max_new_tokens.value_or(by_source.most);
  else
    ++by_source.count;  // For the EOS.
  const Length usual =
      fairseq || choices.find(&Options::max_len_a) || choices.find(&Options::max_len_b)
          ? by_source
          : length_from(defaults.max_new_tokens, defaults.max_length).value_or(Length{default_new_tokens});
  settings.longest = length_from(asked.max_new_tokens, asked.max_length).value_or(usual);
  settings.shortest =
      length_from(asked.min_new_tokens, asked.min_length)
          .value_or(length_from(defaults.min_new_tokens, defaults.min_length).value_or(Length{fairseq}));
}

/// Sampling and beams exclude each other, so a caller who asks for one turns off the checkpoint's use of the other.
void choose_method(SearchRequest& search, const Choices& choices) {
  const Options& asked = choices.asked;
  const float temperature = choices.number("temperature", &Options::temperature, 1, 0);
  const Sampling sampling{.sharpness = std::min(1 / temperature, FLT_MAX),
                          .top_k = choices.number("top_k", &Options::top_k, default_top_k, 0),
                          .top_p = choices.number("top_p", &Options::top_p, 1, 0, 1),
                          .min_p = choices.number("min_p", &Options::min_p, 0, 0, 1)};
  const bool asks_to_sample = asked.do_sample.value_or(asked.temperature || asked.top_k || asked.top_p || asked.min_p);
  const bool usually_samples = choices.get(&Options::do_sample) && asked.num_beams.value_or(1) == 1;
  const bool samples = (asks_to_sample || usually_samples) && temperature > 0;

  search.beams = choices.number("num_beams", &Options::num_beams, 1, 1, max_candidates / 2);
  if (samples && !asked.num_beams && asks_to_sample) search.beams = 1;
  require(!samples || search.beams == 1,
          "sampling within a beam search is not implemented: set num_beams to 1, or do_sample to false");
  if (samples) search.sampling = sampling;
}

void choose_beams(Settings& settings, const Choices& choices) {
  SearchRequest& search = settings.search;
  const bool transformers = settings.rules == SearchRules::transformers;
  const int beams = search.beams;
  const int groups = beams == 1 && !choices.asked.num_beam_groups
                         ? 1
                         : choices.number("num_beam_groups", &Options::num_beam_groups, 1, 1, most_groups);
  require(beams % groups == 0, "num_beams is {}, which num_beam_groups, {}, does not divide", beams, groups);
  search.groups = groups;
  search.separate_groups = transformers && groups > 1;
  search.group_penalty = choices.number("diversity_penalty", &Options::diversity_penalty, 0, 0);
  search.sibling_penalty = choices.number("sibling_penalty", &Options::sibling_penalty, 0, 0);
  require(groups > 1 || choices.asked.diversity_penalty.value_or(0) == 0, "diversity_penalty needs num_beam_groups");
  require(groups == 1 || search.sibling_penalty == 0, "sibling_penalty and num_beam_groups exclude each other");

  const bool one_candidate = settings.samples() || (transformers && beams == 1);
  const int width = beams / groups;
  // OpenNMT ranks no spare candidates, so a beam that ends stays empty for a step.
  const int64_t per_beam =
      settings.rules == SearchRules::opennmt ? 1 : std::max<int64_t>(2, 1 + std::ssize(settings.ends));
  const int64_t ranked = one_candidate ? 1 : per_beam * width;
  // A beam offers enough that its group has the best even if all that earlier groups chose fall behind.
  const int64_t offered = ranked + (groups - 1) * (search.separate_groups ? width : ranked);
  require(ranked * groups <= max_candidates, "{} beams with {} end tokens need {} candidates, and the limit is {}",
          beams, settings.ends.size(), ranked * groups, max_candidates);
  search.ranked = ranked, search.offered = offered;
  search.may_end = settings.rules == SearchRules::gnmt ? ranked * groups : search.separate_groups ? width : beams;
  search.rules.normalize = !transformers || beams > 1;
  search.rules.renormalize = !one_candidate && choices.get(&Options::renormalize_logits);
  require(groups == 1 || !search.rules.renormalize, "num_beam_groups with renormalize_logits is not implemented");

  settings.length_penalty = choices.number("length_penalty", &Options::length_penalty, 1);
  settings.early_stopping = choices.get(&Options::early_stopping, EarlyStopping::no);
  settings.returned = choices.number("num_return_sequences", &Options::num_return_sequences, 1, 1, 4096);
  require(settings.samples() || settings.returned <= beams, "num_return_sequences is {}, but num_beams is only {}",
          settings.returned, beams);
}

void choose_tokens(Settings& settings, const Choices& choices, const StreamLimits& target) {
  const auto token = [&](std::string_view name, std::optional<int32_t> Options::*option) -> std::optional<int32_t> {
    const int32_t id = choices.get(option, -1);
    if (id == -1) return std::nullopt;
    target.check({&id, 1}, name);
    return id;
  };
  const auto tokens = [&](std::string_view name, std::optional<std::vector<int32_t>> Options::*option) {
    std::vector<int32_t> ids = choices.get(option);
    target.check(ids, name);
    return ids;
  };
  const auto is_end = [&](int32_t id) { return std::ranges::count(settings.ends, id) > 0; };

  // A checkpoint may name an end that its vocabulary lacks, which then never comes.
  settings.ends =
      choices.asked.eos_token_id ? tokens("eos_token_id", &Options::eos_token_id) : choices.get(&Options::eos_token_id);
  std::erase_if(settings.ends, [&](int32_t id) { return id < 0 || id >= target.vocabulary; });
  settings.forced_bos = token("forced_bos_token_id", &Options::forced_bos_token_id);
  settings.forced_eos = token("forced_eos_token_id", &Options::forced_eos_token_id);

  settings.banned_at_start = tokens("begin_suppress_tokens", &Options::begin_suppress_tokens);
  for (const int32_t id : tokens("suppress_tokens", &Options::suppress_tokens)) settings.banned.push_back({id});
  for (const std::vector<int32_t>& word : choices.get(&Options::bad_words_ids)) {
    require(!word.empty(), "bad_words_ids holds an empty list");
    target.check(word, "bad_words_ids");
    if (word.size() > 1 || !is_end(word[0])) settings.banned.push_back(word);
  }
  if (settings.rules == SearchRules::fairseq)
    if (const auto pad = token("pad_token_id", &Options::pad_token_id); pad && !is_end(*pad))
      settings.banned.push_back({*pad});
  settings.search.filler = choices.get(&Options::pad_token_id, settings.ends.empty() ? -1 : settings.ends[0]);

  TokenRules& rules = settings.search.rules;
  rules.repetition_penalty = choices.number("repetition_penalty", &Options::repetition_penalty, 1);
  require(rules.repetition_penalty > 0, "repetition_penalty must be above 0, not {}", rules.repetition_penalty);
  rules.no_repeat_ngram_size = choices.number("no_repeat_ngram_size", &Options::no_repeat_ngram_size, 0, 0);
  rules.unknown_penalty = choices.number("unkpen", &Options::unkpen, 0);
  if (rules.unknown_penalty == 0) return;
  const std::optional<int32_t> unknown = token("unk_token_id", &Options::unk_token_id);
  if (!unknown) fail("unkpen needs an unk_token_id, and the model has none");
  rules.unknown = *unknown;
}

}  // namespace

int64_t Length::new_tokens(int64_t prompt, int64_t source) const {
  return static_cast<int64_t>(std::min<double>(per_source_token * source + (count - 1), most - 1)) + 1 -
         (counts_prompt ? prompt : 0);
}

Settings::Settings(const GenerateOptions& asked, const GenerationDefaults& defaults, const Ensemble& model) {
  const Choices choices{asked, defaults};
  rules = choices.get(&Options::rules, SearchRules::transformers);
  choose_lengths(*this, choices);
  choose_tokens(*this, choices, model.target());
  choose_method(search, choices);
  choose_beams(*this, choices);
  require(defaults.search_refusal.empty(), "{}", defaults.search_refusal);
  require(!samples() || defaults.sampling_refusal.empty(), "{}: set do_sample to false", defaults.sampling_refusal);

  stop_strings = choices.get(&Options::stop_strings);
  require(std::ranges::none_of(stop_strings, &std::string::empty), "stop_strings holds an empty string");
  require(stop_strings.empty() || settles_at_once(), "stop_strings within a beam search are not implemented");
}

}  // namespace weft::generation
