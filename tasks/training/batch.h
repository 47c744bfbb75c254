// What one pass of training reads.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/formats/safetensors.h"

namespace weft {

struct Subgraph;

enum class Task {
  causal_lm,
  masked_lm,
  seq2seq,
  classification,  ///< Of sequences. With one label it is regression, by the mean squared error.
  token_classification,
  image_classification,
  embedding,  ///< Contrastive: each anchor must pick its own positive among all of the batch's other sequences.
  node_classification,
};

/// As a job spells them, such as "causal-lm".
std::string to_string(Task task);
Task parse_task(std::string_view name);

/// The label of a row that adds nothing to the loss, as in PyTorch.
inline constexpr int32_t ignored_label = -100;

/// Sequences that lie end to end, or else images, with what the model should answer. It is plain data: fill it
/// yourself, or let a Collator make it from text. The Trainer checks it.
struct Batch {
  std::vector<int32_t> ids, lengths;
  std::vector<int32_t> type_ids;                    ///< All 0 if empty.
  std::vector<int32_t> target_ids, target_lengths;  ///< What an encoder-decoder's decoder reads, with its start token.
  Tensor pixels;                ///< [images, channels, height, width], on the host or on the model's device.
  std::vector<float> features;  ///< [tokens, count], in place of `ids`, for a model that reads real values.
  std::shared_ptr<const Subgraph> subgraph;  ///< For a graph network: some nodes, and the neighbours that they read.

  /// One for each row of logits: a token, a target token, a sequence or an image. They are not shifted, so a language
  /// model's label is the token after its own.
  std::vector<int32_t> labels;
  std::vector<float> scores;  ///< In place of labels, for regression: one for each sequence.
  /// For embedding, in place of labels: each example is so many sequences, an anchor, a positive and any negatives.
  int64_t group = 0;

  Tensors tensors;        ///< In place of all the above, for a Trainer of a Graph: its inputs by name.
  int64_t truncated = 0;  ///< How many of its examples a Collator cut.

  /// Source and target tokens together.
  int64_t tokens() const;
  /// The terms that its loss is the mean of. It may be 0; for `tensors` it is 1.
  int64_t label_count() const;
};

/// One batch of all the examples in `parts`, in order, with any pixels on the host.
Batch join(std::span<const Batch> parts);

}  // namespace weft
