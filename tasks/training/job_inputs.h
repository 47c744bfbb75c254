// The model and the data that a job names, made to fit each other.
#pragma once

#include "weft/tasks/training/job_data.h"

namespace weft {

/// All that decides a job's numbers, by the key that sets it. A resume must find it unchanged.
using Recipe = std::map<std::string, std::string>;

struct JobInputs {
  Model model;
  DataSet training;
  std::optional<DataSet> evaluation;
  Recipe of_graph;  ///< Empty without one.
};

/// Whether its `model` is a type, such as `vit`, and so no path, even if there is a folder of that name.
bool starts_from_type(const TrainingJob& job);

/// `job` must outlive the result.
JobInputs open_inputs(const TrainingJob& job, ThreadPool& pool, const JobObserver& observer);

/// `options` are those of the Trainer, whose first update is still to come.
Recipe recipe_of(const TrainingJob& job, const TrainOptions& options, const OrderOptions& order,
                 const JobInputs& inputs);
void require_same_recipe(const Recipe& saved, const Recipe& current);

}  // namespace weft
