// What a Trainer works on: a model or a graph, made ready for a Learner.
#pragma once

#include "weft/ops/training/learner.h"
#include "weft/tasks/model.h"
#include "weft/tasks/training/objective.h"

namespace weft {

/// The model's own, but that f16 would need loss scaling, and bf16 has the same speed.
DType training_dtype(const LoadedModel& model);

struct Trainee {
  /// Gives the model the adapters that `options` ask for.
  Trainee(const Model& model, const TrainOptions& options);
  Trainee(const Graph& graph, Weights weights, Context context, const TrainOptions& options);

  std::shared_ptr<LoadedModel> model;  ///< Null for a graph. No other Trainer can have it while this lasts.
  std::shared_ptr<Executor> executor;
  std::optional<Task> task;
  DType dtype = f32;
  std::unique_ptr<Objective> objective;
  LearnerOptions learner_options;
};

}  // namespace weft
