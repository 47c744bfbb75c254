// What a caller must know of a network to feed it and to read its results.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft {

enum class Structure {
  encoder,          ///< One stream, in which every token sees every other. Image models are of this kind.
  decoder,          ///< One causal stream.
  encoder_decoder,  ///< A source, and a causal target that attends to it.
};

/// What the logits mean.
enum class Head {
  none,
  language_model,       ///< [tokens, vocabulary], for the next token.
  masked_lm,            ///< [tokens, vocabulary], for the token itself.
  sequence_classifier,  ///< [sequences, labels]
  token_classifier,     ///< [tokens, labels]
  image_classifier,     ///< [images, labels]
  node_classifier,      ///< [nodes, labels]
};

/// As a definition spells them.
std::string to_string(Structure structure);
std::string to_string(Head head);

struct ImageSize {
  int64_t channels = 0, height = 0, width = 0;

  auto operator<=>(const ImageSize&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the 0.
};

struct GraphSize {
  int64_t features = 0;  ///< Of each node.
  int64_t layers = 0;    ///< Each reaches one hop further.
};

struct Facts {
  std::string model_type;
  std::string architecture;  ///< Such as "BertForMaskedLM". With no head, it may be one that the definition lacks.
  Structure structure = Structure::encoder;
  Head head = Head::none;
  std::vector<std::string> labels;  ///< A classifier's, by index.
  bool has_crf = false;             ///< A token classifier's labels are chosen as a path, not one by one.
  int64_t width = 0;                ///< Of the hidden states.
  bool needs_bf16_range = false;    ///< Its activations may pass the largest f16.

  std::optional<ImageSize> image;  ///< Set if it reads pixels, and no text: the size that it was trained on.
  int64_t feature_count = 0;       ///< If not 0, it reads so many real values in place of each id.
  std::optional<GraphSize> graph;  ///< Set if it reads the nodes of a graph, and no text.

  // Ids, type ids and positions must stay below these. The GPU does not check.
  int64_t vocabulary_size = 0;
  int64_t target_vocabulary_size = 0;    ///< Of an encoder-decoder.
  int64_t type_count = 0;                ///< 0 if it ignores type ids.
  std::optional<int64_t> max_positions;  ///< The most tokens in a sequence, if there is a limit.
  std::optional<int64_t> max_target_positions;

  /// If set, the caller makes each target from its source: this id, then the source without its last token.
  std::optional<int32_t> shifted_source_start;
  /// If set, the head reads the last token of each source, which the caller must check to be this one.
  std::optional<int32_t> closing_id;
};

}  // namespace weft
