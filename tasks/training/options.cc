// Checks options, and computes the schedules of transformers.
#include "weft/tasks/training/options.h"

#include <cmath>
#include <numbers>

#include "weft/models/adapters.h"
#include "weft/tasks/training/spellings.h"

namespace weft {

Schedule parse_schedule(std::string_view name) {
  if (name == "constant_with_warmup") return Schedule::constant;
  return parse_spelling<Schedule>("lr_scheduler_type", name, schedule_names);
}

Optim parse_optim(std::string_view name) {
  if (name == "adamw_torch" || name == "adamw_torch_fused") return Optim::adamw;
  return parse_spelling<Optim>("optim", name, optim_names);
}

void validate(const TrainOptions& options) {
  const auto at_least_zero = [](std::string_view name, double value) {
    require(std::isfinite(value) && value >= 0, "{} must be 0 or more, not {:g}", name, value);
  };
  const auto positive = [](std::string_view name, double value) {
    require(std::isfinite(value) && value > 0, "{} must be above 0, not {:g}", name, value);
  };
  const auto share = [](std::string_view name, double value) {
    require(value >= 0 && value < 1, "{} must be at least 0 and below 1, not {:g}", name, value);
  };
  at_least_zero("learning_rate", options.learning_rate);
  at_least_zero("warmup_steps", options.warmup_steps);
  at_least_zero("max_steps", options.max_steps);
  share("adam_beta1", options.adam_beta1);
  share("adam_beta2", options.adam_beta2);
  positive("adam_epsilon", options.adam_epsilon);
  share("momentum", options.momentum);
  require(options.momentum == 0 || options.optim == Optim::sgd, "momentum is for sgd; AdamW has adam_beta1");
  at_least_zero("weight_decay", options.weight_decay);
  at_least_zero("max_grad_norm", options.max_grad_norm);
  share("label_smoothing_factor", options.label_smoothing_factor);
  positive("similarity_scale", options.similarity_scale);
  share("dropout", options.dropout.value_or(0));
  if (!options.lora) return;
  require(options.lora->r >= 1 && options.lora->r <= Adapters::max_rank, "LoRA's r must be from 1 to {}, not {}",
          Adapters::max_rank, options.lora->r);
  positive("lora_alpha", options.lora->lora_alpha);
  share("lora_dropout", options.lora->lora_dropout);
}

double scheduled_rate(const TrainOptions& options, int64_t steps_done) {
  const double rate = options.learning_rate, done = steps_done, warmup = options.warmup_steps;
  if (done < warmup) return rate * done / warmup;
  const double progress =
      options.max_steps ? std::min(1.0, (done - warmup) / std::max(1.0, options.max_steps - warmup)) : 0;
  switch (options.lr_scheduler_type) {
    case Schedule::linear: return rate * (1 - progress);
    case Schedule::cosine: return rate * (1 + std::cos(std::numbers::pi * progress)) / 2;
    case Schedule::inverse_sqrt: {
      const double timescale = warmup > 0 ? warmup : 10'000;
      return rate / std::sqrt((done - warmup + timescale) / timescale);
    }
    case Schedule::constant: break;
  }
  return rate;
}

}  // namespace weft
