// What each task makes of one example.
#include "weft/tasks/training/collator.h"

#include <algorithm>
#include <random>

#include "weft/formats/json.h"
#include "weft/tasks/input_reader.h"
#include "weft/tasks/training/objective.h"

namespace weft {
namespace {

bool is_empty(const Input& input) {
  return input.text.empty() && !input.text_pair && !input.ids && !input.image && input.features.empty();
}

/// How many steps it has, if it needs no tokenizer.
std::optional<size_t> given_length(const Input& input) {
  if (!input.features.empty()) return input.features.size();
  return input.ids ? std::optional(input.ids->size()) : std::nullopt;
}

/// The tighter of two limits, where 0 is none.
int64_t tighter(int64_t asked, std::optional<int64_t> model) {
  return asked && model ? std::min(asked, *model) : model.value_or(asked);
}

void cut(Encoding& encoding, int64_t limit) {
  if (limit == 0 || std::ssize(encoding.ids) <= limit) return;
  encoding.ids.resize(limit);
  if (!encoding.type_ids.empty()) encoding.type_ids.resize(limit);
  encoding.truncated = true;
}

Batch batch_of(Encoding encoding) {
  const auto length = static_cast<int32_t>(encoding.ids.size());
  return {.ids = std::move(encoding.ids),
          .lengths = {length},
          .type_ids = std::move(encoding.type_ids),
          .truncated = encoding.truncated};
}

}  // namespace

class Collator::Rules {
 public:
  Rules(Model model, Task task, const CollatorOptions& options)
      : model_(std::move(model)), facts_(model_.facts()), task_(task), options_(options) {
    require_fit(task, facts_);
    require(options.max_length >= 0 && options.max_target_length >= 0, "a length limit must not be negative");
    require(options.mlm_probability > 0 && options.mlm_probability <= 1,
            "mlm_probability must be above 0 and at most 1");
    reading_ = {.max_length = options.max_length, .offsets = task == Task::token_classification};
    const Source& source = model_.loaded()->source();
    if (const auto& modules = source.modules(); modules && (task == Task::embedding || modules->is_cross_encoder)) {
      reading_ = {.max_length = options.max_length ? options.max_length : modules->max_seq_length.value_or(0),
                  .lower_case = modules->do_lower_case,
                  .prefix = modules->default_prompt};
    }
    if (task == Task::masked_lm) find_special_ids();
    if (task == Task::seq2seq) {
      auto start = source.generation_defaults().decoder_start_token_id;
      if (!start) start = optional_field<int32_t>(model_.loaded()->network().config(), "decoder_start_token_id");
      if (!start) fail("the model has no decoder_start_token_id");
      decoder_start_ = *start;
    }
  }

  Batch operator()(const TrainingExample& example, uint64_t seed) const {
    require_fields(example);
    switch (task_) {
      case Task::causal_lm: return continuation(example);
      case Task::masked_lm: return masked(read(example.input), seed);
      case Task::seq2seq: return translation(example);
      case Task::token_classification: return tagged(example);
      case Task::embedding: return group(example);
      case Task::node_classification: return labelled_node(example);
      case Task::classification:
      case Task::image_classification: break;
    }
    Batch batch = read(example.input);
    if (example.label) batch.labels = {*example.label};
    if (example.score) batch.scores = {*example.score};
    return batch;
  }

 private:
  void require_fields(const TrainingExample& example) const {
    const auto expect = [&](std::string_view field, bool given, bool needed, bool allowed = false) {
      require(given || !needed, "{} needs an example's {}", task_, field);
      require(!given || needed || allowed, "{} has no use for an example's {}", task_, field);
    };
    const bool classifies =
        task_ == Task::classification || task_ == Task::image_classification || task_ == Task::node_classification;
    const bool regresses = classifies && facts_.labels.size() == 1, tags = task_ == Task::token_classification;
    expect("target", example.target.has_value(), task_ == Task::seq2seq || task_ == Task::embedding,
           task_ == Task::causal_lm);
    expect("negatives", !example.negatives.empty(), false, task_ == Task::embedding);
    expect("label", example.label.has_value(), classifies && !regresses);
    expect("score", example.score.has_value(), regresses);
    expect("words", !example.words.empty(), tags && !given_length(example.input));
    expect("labels", !example.labels.empty(), tags);
    require(example.words.empty() || is_empty(example.input), "an example has words or an input, not both");
  }

  /// A NeighborSampler makes the `subgraph` of the ids, once the batch is whole.
  static Batch labelled_node(const TrainingExample& example) {
    const std::vector<int32_t> ids = example.input.ids.value_or(std::vector<int32_t>());
    require(ids.size() == 1, "an example of node-classification has one id: its node");
    return {.ids = ids, .lengths = {1}, .labels = {example.label.value_or(ignored_label)}};
  }

  void find_special_ids() {
    const Tokenizer& tokenizer = model_.tokenizer();
    const SpecialIds& special = tokenizer.special_ids();
    if (!special.mask) fail("masked-lm needs a tokenizer with a mask token");
    mask_ = *special.mask;
    special_ids_ = tokenizer.encode("").ids;
    for (const std::optional<int32_t> id : {special.bos, special.eos, special.pad, special.unk, special.mask})
      if (id) special_ids_.push_back(*id);
  }

  Example prepare(const Input& input) const {
    // The reader needs only to know whether there will be text.
    const InputReader reader(*model_.loaded(), given_length(input) ? Inputs() : Inputs{Input()}, reading_);
    Example example;
    reader.read(input, example);
    cut(example.encoding, tighter(options_.max_length, facts_.max_positions));
    if (example.encoding.truncated && facts_.closing_id) example.encoding.ids.back() = *facts_.closing_id;
    return example;
  }

  Batch read(const Input& input) const {
    Example example = prepare(input);
    if (facts_.image) return {.pixels = example.pixels};
    Batch batch = batch_of(std::move(example.encoding));
    if (facts_.feature_count) {
      batch.features = std::move(example.features);
      batch.features.resize(std::exchange(batch.ids, {}).size() * facts_.feature_count);
    }
    return batch;
  }

  Encoding encode(const Input& input, const EncodeOptions& options) const {
    require(!input.image && !input.text_pair, "{} reads one text here, and no pair or image", task_);
    return input.ids ? Encoding{.ids = *input.ids} : Encoding{model_.tokenizer().encode(input.text, options)};
  }

  Batch continuation(const TrainingExample& example) const {
    std::vector<int32_t> ids = encode(example.input, {}).ids;
    const int64_t given = example.target ? std::ssize(ids) : 0;
    if (example.target)
      std::ranges::copy(encode(*example.target, {.add_special_tokens = false}).ids, std::back_inserter(ids));
    if (!(example.target ? *example.target : example.input).ids) {
      const std::optional<int32_t> eos = model_.tokenizer().special_ids().eos;
      if (eos && (std::ssize(ids) == given || ids.back() != *eos)) ids.push_back(*eos);
    }
    Encoding whole{.ids = std::move(ids)};
    cut(whole, tighter(options_.max_length, facts_.max_positions));
    Batch batch = batch_of(std::move(whole));
    batch.labels.assign(batch.ids.size(), ignored_label);
    for (int64_t i = std::max<int64_t>(given, 1); i < std::ssize(batch.ids); ++i) batch.labels[i - 1] = batch.ids[i];
    return batch;
  }

  /// It hides at least one token, so that a small batch has a loss.
  Batch masked(Batch batch, uint64_t seed) const {
    std::mt19937_64 random(seed);
    const auto uniform = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
    std::vector<size_t> places, chosen;
    for (size_t i = 0; i < batch.ids.size(); ++i)
      if (!std::ranges::count(special_ids_, batch.ids[i])) places.push_back(i);
    for (const size_t place : places)
      if (uniform() < options_.mlm_probability) chosen.push_back(place);
    if (chosen.empty() && !places.empty()) chosen = {places[random() % places.size()]};

    const uint64_t words = std::min<uint64_t>(model_.tokenizer().size(), facts_.vocabulary_size);
    batch.labels.assign(batch.ids.size(), ignored_label);
    for (const size_t place : chosen) {
      batch.labels[place] = batch.ids[place];
      if (const double draw = uniform(); draw < 0.9)
        batch.ids[place] = draw < 0.8 ? mask_ : static_cast<int32_t>(random() % words);
    }
    return batch;
  }

  Batch translation(const TrainingExample& example) const {
    Batch batch = read(example.input);
    int64_t limit = options_.max_target_length;
    if (!limit && !example.target.value().ids) limit = model_.tokenizer().model_max_length().value_or(0);
    limit = tighter(limit, facts_.max_target_positions);
    Encoding target = encode(example.target.value(), {.max_length = static_cast<size_t>(limit), .target = true});
    cut(target, limit);
    require(!target.ids.empty(), "the target has no tokens");
    batch.truncated |= target.truncated;
    batch.target_ids = {decoder_start_};
    batch.target_ids.insert(batch.target_ids.end(), target.ids.begin(), target.ids.end() - 1);
    batch.target_lengths = {static_cast<int32_t>(target.ids.size())};
    batch.labels = std::move(target.ids);
    return batch;
  }

  /// Words are joined by spaces, which is how `classify` will meet them.
  Batch tagged(const TrainingExample& example) const {
    const size_t count = given_length(example.input).value_or(example.words.size());
    require(example.labels.size() == count, "there are {} labels for {} {}", example.labels.size(), count,
            !example.words.empty() ? "words"
            : example.input.ids    ? "ids"
                                   : "rows of features");
    if (given_length(example.input)) {
      Batch batch = read(example.input);
      batch.labels.assign(example.labels.begin(), example.labels.begin() + batch.tokens());
      return batch;
    }
    const Encoding encoding = prepare({.text = fmt::to_string(fmt::join(example.words, " "))}).encoding;
    Batch batch = batch_of(encoding);
    batch.labels.assign(batch.ids.size(), ignored_label);
    for (size_t word = 0, begin = 0, token = 0; word < count; begin += example.words[word++].size() + 1) {
      while (token < batch.ids.size() && (encoding.special[token] || encoding.offsets[token].end <= begin)) ++token;
      if (token < batch.ids.size() && encoding.offsets[token].begin < begin + example.words[word].size())
        batch.labels[token++] = example.labels[word];
    }
    return batch;
  }

  Batch group(const TrainingExample& example) const {
    std::vector<Batch> members = {read(example.input), read(example.target.value())};
    for (const Input& negative : example.negatives) members.push_back(read(negative));
    Batch batch = join(members);
    batch.group = std::ssize(members);
    batch.truncated = batch.truncated > 0;
    return batch;
  }

  Model model_;
  const Facts& facts_;
  Task task_;
  CollatorOptions options_;
  ReadingOptions reading_;
  int32_t decoder_start_ = 0, mask_ = 0;
  std::vector<int32_t> special_ids_;  // Never masked.
};

Collator::Collator(Model model, Task task, CollatorOptions options)
    : rules_(std::make_shared<Rules>(std::move(model), task, options)) {}

Batch Collator::operator()(const TrainingExample& example, uint64_t seed) const { return (*rules_)(example, seed); }

Batch Collator::operator()(const std::vector<TrainingExample>& examples, uint64_t seed) const {
  std::mt19937_64 seeds(seed);
  std::vector<Batch> parts;
  for (const TrainingExample& example : examples)
    parts.push_back(within(fmt::format("example {}", parts.size()), [&] { return (*rules_)(example, seeds()); }));
  return join(parts);
}

}  // namespace weft
