// Turns examples into batches.
#pragma once

#include <memory>
#include <optional>

#include "weft/tasks/model.h"
#include "weft/tasks/training/batch.h"

namespace weft {

/// An input, and what its task should make of it. A field that the task does not read is an error.
struct TrainingExample {
  Input input;  ///< A text, a pair, ids or an image.

  /// seq2seq: the output. embedding: the positive. causal-lm: if set, a completion of `input`, and only it is learned.
  std::optional<Input> target;
  std::vector<Input> negatives;  ///< embedding. All examples of a batch must have equally many.

  std::optional<int32_t> label;  ///< classification and image-classification: an index into `Facts::labels`.
  std::optional<float> score;    ///< classification with one label.

  std::vector<std::string> words;  ///< token-classification, in place of `input`.
  /// token-classification: one for each of `words`, which goes to its first token; or for each id or row of features.
  std::vector<int32_t> labels;
};

struct CollatorOptions {
  int64_t max_length = 0;  ///< Longer inputs are cut, and counted in `Batch::truncated`; 0 for the model's limit.
  int64_t max_target_length = 0;  ///< The same for the targets of seq2seq.
  /// The share of tokens that masked-lm predicts. Of those, 80% become the mask token and 10% a random one.
  float mlm_probability = 0.15f;
};

/// Tokenizes, shifts, masks and decodes images, all on the host. Cheap to copy, and safe to use from many threads.
/// For causal-lm, text gets the tokenizer's EOS at its end, and ids are taken as they are.
class Collator {
 public:
  Collator(Model model, Task task, CollatorOptions options = {});

  /// A batch of one, to be joined with others. `seed` alone decides what masked-lm hides.
  Batch operator()(const TrainingExample& example, uint64_t seed = 0) const;
  Batch operator()(const std::vector<TrainingExample>& examples, uint64_t seed = 0) const;

 private:
  class Rules;
  std::shared_ptr<const Rules> rules_;
};

}  // namespace weft
