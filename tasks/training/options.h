// How a Trainer learns. The names and the maths are those of transformers' Trainer; the defaults suit a loop of
// unknown length.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/runtime/ranks.h"
#include "weft/tasks/training/batch.h"

namespace weft {

enum class Schedule { linear, constant, cosine, inverse_sqrt };
enum class Optim { adamw, sgd };

/// From the spellings above.
Schedule parse_schedule(std::string_view name);
Optim parse_optim(std::string_view name);

/// Low-rank adaptation, with PEFT's names. Only the adapters and a new head learn.
struct LoraOptions {
  int64_t r = 8;
  float lora_alpha = 8;
  float lora_dropout = 0;
  /// The linear layers to adapt, by the end of their path, such as "q_proj". If empty, all but the head's.
  std::vector<std::string> target_modules;
};

struct TrainOptions {
  std::optional<Task> task;  ///< By default what the model's head is for, and embedding if it has none.

  double learning_rate = 5e-5;
  Schedule lr_scheduler_type = Schedule::linear;  ///< Each starts with the warm-up.
  int64_t warmup_steps = 0;
  int64_t max_steps = 0;  ///< Where `linear` and `cosine` reach 0. If it is 0, they do not decay.

  Optim optim = Optim::adamw;
  float adam_beta1 = 0.9f, adam_beta2 = 0.999f, adam_epsilon = 1e-8f;
  float momentum = 0;       ///< Of SGD.
  float weight_decay = 0;   ///< Not on biases and norms.
  float max_grad_norm = 1;  ///< 0 for no clipping.

  float label_smoothing_factor = 0;
  float similarity_scale = 20;   ///< For embedding: the logits are cosines times this.
  std::optional<float> dropout;  ///< In place of every rate of the model's.

  /// Parameters that do not learn: shell patterns of a name or of a layer above it, such as "encoder.layer.[0-5]".
  /// A pattern that matches nothing is an error.
  std::vector<std::string> freeze;
  std::optional<LoraOptions> lora;
  bool gradient_checkpointing = false;  ///< Compute activations again in the backward pass, to save memory.

  uint64_t seed = 42;  ///< Of dropout and of new adapters.

  /// Those that take every step together, each with its own batches, from the same starting weights.
  std::optional<Ranks> ranks;
};

/// Throws for a value that is out of range.
void validate(const TrainOptions& options);

/// The learning rate of the update that follows `steps_done` others.
double scheduled_rate(const TrainOptions& options, int64_t steps_done);

}  // namespace weft
