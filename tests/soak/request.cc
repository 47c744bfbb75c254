// Most requests are small, so that a million pass quickly. A few are long or large.
#include "tests/soak/request.h"

#include <algorithm>

#include "weft/runtime/split_mix.h"

namespace weft::soak {
namespace {

class Dice {
 public:
  explicit Dice(uint64_t key, int rarity = 1) : key_(key), rarity_(rarity) {}

  int between(int least, int most) { return least + static_cast<int>(split_mix(key_, rolls_++) % (most - least + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  /// From 1 to `usual`, but once in `rarity` times to `rare`.
  int size(int usual, int rare) { return between(1, one_in(rarity_) ? rare : usual); }

  template <class Values>
  auto pick(const Values& values) {
    return values[between(0, std::ssize(values) - 1)];
  }

 private:
  uint64_t key_, rolls_ = 0;
  int rarity_;
};

std::vector<Kind> kinds_for(const Facts& facts) {
  using enum Kind;
  if (facts.head == Head::language_model) return {embed, score, greedy, greedy, sampling, sampling, beams};
  if (facts.head == Head::sequence_classifier && facts.labels.size() == 1) return {rerank};
  if (facts.head == Head::sequence_classifier || facts.head == Head::token_classifier) return {classify};
  return {embed};
}

std::vector<int32_t> draw_ids(Dice& dice, int64_t vocabulary, int count) {
  std::vector<int32_t> ids(count);
  for (int32_t& id : ids) id = dice.between(0, vocabulary - 1);
  return ids;
}

Prompt draw_prompt(Dice& dice, Dice& content, const Model& model, Kind kind) {
  constexpr std::array words = {"the", "cat", "sat", "on", "a", "mat", "dog", "hi", "é", "."};
  constexpr int64_t longest = 300;
  const Facts& facts = model.facts();
  Prompt prompt;
  if (model.has_tokenizer() && dice.one_in(3)) {
    prompt.text = dice.pick(words);
    for (int count = dice.between(0, 4); count > 0; --count) prompt.text.append(" ").append(dice.pick(words));
  } else {
    const int64_t positions = std::min(facts.max_positions.value_or(longest), longest);
    prompt.ids = draw_ids(content, facts.vocabulary_size, dice.size(12, positions - 1));
    if (facts.closing_id) prompt.ids->back() = *facts.closing_id;
  }
  if (kind == Kind::score && facts.structure == Structure::encoder_decoder)
    prompt.target_ids = draw_ids(content, facts.target_vocabulary_size, dice.between(1, 8));
  return prompt;
}

GenerateOptions draw_search(Dice& dice, const Model& model, Kind kind) {
  GenerateOptions options{.max_new_tokens = dice.size(6, 48), .num_beams = 1, .do_sample = kind == Kind::sampling};
  if (kind == Kind::beams) {
    options.num_beams = 1 + dice.size(3, 11);
    if (dice.one_in(8) && *options.num_beams % 2 == 0) options.num_beam_groups = 2, options.diversity_penalty = 1;
  } else if (model.has_tokenizer() && dice.one_in(4)) {
    options.stop_strings = {"a", "t "};
  }
  if (kind == Kind::sampling) {
    options.top_k = dice.pick(std::array{0, 5, 50});
    options.top_p = dice.pick(std::array{1.0F, 0.9F});
  }
  if (kind == Kind::greedy) return options;  // With no rules, a near tie shows in the log-probabilities.
  if (dice.one_in(8)) options.num_return_sequences = 2;
  if (dice.one_in(4)) options.no_repeat_ngram_size = 2;
  if (dice.one_in(4)) options.repetition_penalty = 1.3F;
  return options;
}

Mishap draw_mishap(Dice& dice, const Request& request) {
  using enum Mishap;
  if (!dice.one_in(4)) return none;
  std::vector mishaps = {bad_input, bad_input, bad_option, interrupted};
  if (request.kind != Kind::score)
    mishaps.insert(mishaps.end(), {cancelled_before, cancelled_aside, cancelled_aside, cancelled_aside});
  if (request.streams) mishaps.insert(mishaps.end(), {cancelled_within, cancelled_within, callback_throws});
  return dice.pick(mishaps);
}

void spoil(Dice& dice, const Facts& facts, Kind kind, Prompt& prompt) {
  if (facts.max_positions && kind != Kind::score && dice.one_in(3))
    prompt.ids = std::vector<int32_t>(*facts.max_positions + 1);
  else
    prompt.ids = {0, dice.one_in(2) ? -1 : static_cast<int32_t>(facts.vocabulary_size)};
}

}  // namespace

Request::Request(std::span<const Model> models, uint64_t seed, int64_t number, int64_t period, bool surge)
    : number(number) {
  Dice dice(split_mix(seed, surge ? number : number % period), surge ? 8 : 100), content(split_mix(~seed, number));
  model = dice.between(0, std::ssize(models) - 1);
  const Model& asked = models[model];
  const Facts& facts = asked.facts();
  kind = dice.pick(kinds_for(facts));
  // The largest calls have more than a round of inputs, or more than a batch of rows.
  prompts.resize(dice.one_in(2000) ? dice.between(200, 600) : dice.size(generates() ? 2 : 4, 32));
  for (Prompt& prompt : prompts) prompt = draw_prompt(dice, content, asked, kind);

  if (kind == Kind::embed && dice.one_in(4)) pooling = Pooling::max;
  if (kind == Kind::score && facts.structure == Structure::decoder && dice.one_in(4)) window = 6;
  if (generates()) generate = draw_search(dice, asked, kind);
  if (kind == Kind::sampling) generate.seed = content.between(0, 999);
  streams = generates() && dice.one_in(3);
  nests = streams && dice.one_in(16);

  mishap = draw_mishap(content, *this);
  moment = content.between(0, 3);
  bad_input = content.between(0, std::ssize(prompts) - 1);
  if (mishap == Mishap::bad_input) spoil(content, facts, kind, prompts[bad_input]);
}

}  // namespace weft::soak
