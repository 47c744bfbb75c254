// What callers ask of `embed`, `classify` and `rerank`, and what they get back.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "weft/formats/image.h"
#include "weft/formats/tokenizer/tokenizer.h"
#include "weft/ops/sequence/sequence.h"
#include "weft/tasks/failure.h"

namespace weft {

/// A text, a pair of texts, token ids, an image, or rows of features.
struct Input {
  std::string text;
  std::optional<std::string> text_pair;
  std::optional<std::vector<int32_t>> ids;  ///< In place of text, with the special tokens. Needs no tokenizer.
  std::vector<int32_t> type_ids;            ///< Beside `ids`; all 0 if empty.
  std::optional<std::variant<std::filesystem::path, Image>> image;  ///< A JPEG or PNG file, or its pixels.
  std::vector<std::vector<float>> features;  ///< A row for each step, for a model that reads real values.
};

/// The inputs of one call, which may be written as plain texts.
template <class Item>
class ListOf : public std::vector<Item> {
 public:
  ListOf() = default;
  ListOf(std::vector<Item> items) : std::vector<Item>(std::move(items)) {}
  ListOf(std::initializer_list<Item> items) : std::vector<Item>(items) {}
  template <class = void>  // A template, so that it yields where braces could mean either.
  ListOf(std::initializer_list<std::string> texts) : ListOf(std::vector<std::string>(texts)) {}
  ListOf(std::vector<std::string> texts) {
    for (std::string& text : texts) this->push_back({.text = std::move(text)});
  }
};

using Inputs = ListOf<Input>;

/// What every result says about its input.
struct Outcome : Failure {
  int64_t tokens = 0;      ///< How many the model read.
  bool truncated = false;  ///< Whether the text was cut to fit.
};

/// What is unset follows the model's sentence-transformers modules.
struct EmbedOptions {
  std::optional<Pooling> pooling;          ///< With no modules: the mean for text, and the first token for images.
  std::optional<bool> normalize;           ///< To unit length.
  std::optional<std::string> prompt;       ///< Goes before each text.
  std::optional<std::string> prompt_name;  ///< One of the model's own prompts, such as "query".
  int64_t max_length = 0;                  ///< Longer texts are cut; 0 for the model's limit.
  std::stop_token cancel;                  ///< Once it is stopped, the inputs that have not yet run fail.
};

struct Embedding : Outcome {
  std::vector<float> values;
};

/// What turns logits into scores.
enum class ScoreFunction { none, softmax, sigmoid };

struct ClassifyOptions {
  /// By default the checkpoint's; or else a sigmoid for a head with one label or a multi-label one, and a softmax.
  std::optional<ScoreFunction> function_to_apply;
  std::optional<int> top_k;  ///< How many labels to keep; 0 for all. By default all, but one for each token.
  bool group_entities =
      false;               ///< Join neighbouring tokens by their `B-` and `I-` labels, and drop those labelled `O`.
  bool truncate = false;   ///< Cut a long text whose tokens are labelled, in place of refusing it.
  int64_t max_length = 0;  ///< 0 for the model's limit.
  std::stop_token cancel;  ///< Once it is stopped, the inputs that have not yet run fail.
};

struct Label {
  std::string label;
  float score = 0;
  // From a token classifier.
  std::optional<int> token;  ///< The place of its token, or of an entity's first, among those that the model read.
  std::optional<Span> span;  ///< Its bytes in the text, if there is one.
};

struct Classification : Outcome {
  std::vector<Label> labels;  ///< Best first. A token classifier's go by token, and leave out the special ones.
  std::vector<float> logits;  ///< [labels], or [tokens, labels].
};

struct NodeOptions {
  std::optional<ScoreFunction> function_to_apply;  ///< As for `classify`.
  int64_t batch_nodes = 0;                         ///< How many nodes go through a layer together; 0 to choose.
};

struct RerankOptions {
  std::optional<ScoreFunction> function_to_apply;  ///< As for `classify`.
  int64_t max_length = 0;                          ///< Longer pairs are cut; 0 for the model's limit.
  std::stop_token cancel;                          ///< Once it is stopped, the inputs that have not yet run fail.
};

struct Relevance : Outcome {
  float score = 0;
};

/// Sequences that lie end to end, or else images.
struct PackedBatch {
  std::span<const int32_t> ids, lengths;                ///< On the host.
  std::span<const int32_t> type_ids;                    ///< All 0 if empty.
  std::span<const int32_t> target_ids, target_lengths;  ///< For an encoder-decoder.
  TensorView pixels;                ///< [images, channels, height, width], on the host or on the model's device.
  std::span<const float> features;  ///< [tokens, count] on the host, in place of `ids`.
};

enum class ModelOutput { hidden_states, logits };

}  // namespace weft
