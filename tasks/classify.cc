// Labels for texts, pairs, tokens and images, and the relevance of a text to a query.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/ops/layout/layout.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/tasks/input_reader.h"
#include "weft/tasks/model.h"
#include "weft/tasks/nodes/classify_nodes.h"
#include "weft/tasks/replicas.h"

namespace weft {
namespace {

std::vector<float> to_scores(std::span<const float> logits, ScoreFunction function) {
  std::vector<float> scores(logits.begin(), logits.end());
  if (function == ScoreFunction::sigmoid) {
    for (float& score : scores) score = 1 / (1 + std::exp(-score));
  } else if (function == ScoreFunction::softmax) {
    const float largest = std::ranges::max(logits);
    double sum = 0;
    for (float& score : scores) sum += score = std::exp(score - largest);
    for (float& score : scores) score /= sum;
  }
  return scores;
}

struct Labeller {
  const std::vector<std::string>& names;
  ScoreFunction function;
  size_t count;
  bool has_crf;  ///< A token's row then holds its logits, its marginals, and its label on the best path.

  size_t row_width() const { return has_crf ? 2 * names.size() + 1 : names.size(); }

  // Ranked by the logits, which a saturated sigmoid would tie.
  std::vector<Label> best(std::span<const float> row) const {
    const std::span logits = row.first(names.size()),
                    merits = has_crf ? row.subspan(names.size(), names.size()) : logits;
    const int on_path = has_crf ? static_cast<int>(row.back()) : -1;
    std::vector<int> order(logits.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + count, {},
                              [&](int i) { return std::tuple(i != on_path, -merits[i], i); });
    const std::vector<float> scores = has_crf && function == ScoreFunction::softmax
                                          ? std::vector(merits.begin(), merits.end())
                                          : to_scores(logits, function);
    std::vector<Label> labels;
    for (const int i : std::span(order).first(count)) labels.push_back({names[i], scores[i]});
    return labels;
  }

  // Where ids were given, nothing tells which tokens are special, and there are no spans.
  std::vector<Label> best_by_token(const Example& example) const {
    const Encoding& encoding = example.encoding;
    const bool from_text = !encoding.offsets.empty();
    std::vector<Label> labels;
    for (int token = 0; token < std::ssize(encoding.ids); ++token) {
      if (from_text && encoding.special[token]) continue;
      for (Label& label : best(std::span(example.values).subspan(token * row_width(), row_width()))) {
        label.token = token;
        if (from_text) label.span = encoding.offsets[token];
        labels.push_back(std::move(label));
      }
    }
    return labels;
  }

  std::vector<float> logits_of(std::vector<float> values) const {
    if (!has_crf) return values;
    std::vector<float> logits;
    for (auto row = values.begin(); row != values.end(); row += row_width())
      logits.insert(logits.end(), row, row + names.size());
    return logits;
  }
};

Variable with_best_path(const NetworkOutputs& outputs, const Sequences&) {
  const Variable logits = cast(outputs.logits, f32), path = crf_decode(logits, outputs.crf.value(), outputs.sequences);
  return concat(
      {logits, crf_marginals(logits, outputs.crf.value(), outputs.sequences), reshape(cast(path, f32), {-1, 1})}, 1);
}

// transformers' "simple" aggregation: a `B-` or a change of type starts an entity, whose score is its tokens' mean.
std::vector<Label> group_entities(std::vector<Label> tokens) {
  std::vector<Label> entities;
  int joined = 0;
  for (Label& token : tokens) {
    const bool begins = token.label.starts_with("B-");
    if (begins || token.label.starts_with("I-")) token.label.erase(0, 2);
    if (begins || entities.empty() || entities.back().label != token.label) {
      entities.push_back(std::move(token));
      joined = 1;
    } else {
      Label& entity = entities.back();
      entity.score += (token.score - entity.score) / ++joined;
      if (entity.span && token.span) entity.span->end = token.span->end;
    }
  }
  std::erase_if(entities, [](const Label& entity) { return entity.label == "O"; });
  return entities;
}

// A cross-encoder that sentence-transformers saved may have a limit and a prompt of its own.
ReadingOptions with_own_settings(const Source& source, ReadingOptions options) {
  const std::optional<SentenceTransformer>& own = source.modules();
  if (!own || !own->is_cross_encoder) return options;
  if (!options.max_length) options.max_length = own->max_seq_length.value_or(0);
  options.lower_case = own->do_lower_case;
  options.prefix = own->default_prompt;
  return options;
}

Labeller make_labeller(const Model& model, const ClassifyOptions& options, int top_k) {
  require(top_k >= 0, "top_k must not be negative");
  const std::vector<std::string>& names = model.facts().labels;
  return {names, options.function_to_apply ? *options.function_to_apply : model.loaded()->score_function(),
          top_k ? std::min<size_t>(top_k, names.size()) : names.size(), model.facts().has_crf};
}

std::string why_no_classifier(const Facts& facts) {
  if (facts.architecture.empty()) return "its config.json names no architecture, so choose one with --architecture";
  if (facts.head == Head::none && facts.architecture.ends_with("Classification"))
    return fmt::format("the head of a {} is not implemented", facts.architecture);
  return fmt::format("it is a {}", facts.architecture);
}

}  // namespace

std::vector<Classification> Model::classify(const Inputs& inputs, const ClassifyOptions& options) const try {
  if (replicas_)
    return replicas_->share(inputs, [&](const Model& one, const Inputs& some) { return one.classify(some, options); });
  const std::shared_lock version(loaded()->weights_mutex);
  const Head head = facts().head;
  const bool by_token = head == Head::token_classifier;
  require(!facts().graph, "{} reads a graph and its features (--graph, or `classify_nodes`), and no text or image",
          loaded()->name());
  require(by_token || head == Head::sequence_classifier || head == Head::image_classifier, "{} has no classifier: {}",
          loaded()->name(), why_no_classifier(facts()));
  const int top_k = options.top_k.value_or(by_token ? 1 : 0);
  require(!options.group_entities || (by_token && top_k == 1),
          "entities are grouped from the best label of each token, which needs a token classifier and a top_k of 1");
  const Labeller labeller = make_labeller(*this, options, top_k);

  const InputReader reader(*loaded(), inputs,
                           with_own_settings(loaded()->source(), {.max_length = options.max_length,
                                                                  .truncate = !by_token || options.truncate,
                                                                  .offsets = by_token}));
  const auto prepare = [&](size_t i, Example& example) {
    require(!by_token || !inputs[i].text_pair, "a token classifier labels one text, not a pair");
    reader.read(inputs[i], example);
  };
  Batcher& batcher =
      facts().has_crf ? loaded()->batcher("best path", with_best_path) : loaded()->batcher(ModelOutput::logits);
  std::vector<Example> examples = batcher.run(inputs.size(), prepare, options.cancel);

  std::vector<Classification> results(examples.size());
  context().pool().for_each(std::ssize(examples), [&](int64_t i) {
    Example& example = examples[i];
    std::vector<Label> labels;
    if (example.error.empty()) labels = by_token ? labeller.best_by_token(example) : labeller.best(example.values);
    if (options.group_entities) labels = group_entities(std::move(labels));
    results[i] = {example, std::move(labels), labeller.logits_of(std::move(example.values))};
  });
  return results;
} catch (...) {
  rethrow_translated();
}

std::vector<Classification> label_rows(const Model& model, const Tensor& logits, const ClassifyOptions& options) {
  const Labeller labeller = make_labeller(model, options, options.top_k.value_or(0));
  std::vector<Classification> results(logits.rows());
  model.context().pool().for_each(logits.rows(), [&](int64_t row) {
    const std::span<const float> own = logits.span<float>().subspan(row * logits.width(), logits.width());
    results[row] = {{}, labeller.best(own), {own.begin(), own.end()}};
  });
  return results;
}

std::vector<Relevance> Model::rerank(const std::string& query, const Inputs& texts, const RerankOptions& options) const
    try {
  if (replicas_)
    return replicas_->share(texts,
                            [&](const Model& one, const Inputs& some) { return one.rerank(query, some, options); });
  const std::shared_lock version(loaded()->weights_mutex);
  require(facts().head == Head::sequence_classifier && facts().labels.size() == 1,
          "{} is no cross-encoder: reranking needs a sequence classifier with one label, but {}", loaded()->name(),
          facts().labels.empty() ? why_no_classifier(facts())
                                 : fmt::format("it is a {} with {}", facts().architecture, facts().labels.size()));
  const ScoreFunction function = options.function_to_apply ? *options.function_to_apply : loaded()->score_function();
  const InputReader reader(*loaded(), texts,
                           with_own_settings(loaded()->source(), {.max_length = options.max_length, .query = query}));
  const auto prepare = [&](size_t i, Example& example) { reader.read(texts[i], example); };

  std::vector<Relevance> results;
  for (const Example& example : loaded()->batcher(ModelOutput::logits).run(texts.size(), prepare, options.cancel))
    results.push_back({example, example.error.empty() ? to_scores(example.values, function).front() : 0});
  return results;
} catch (...) {
  rethrow_translated();
}

}  // namespace weft
