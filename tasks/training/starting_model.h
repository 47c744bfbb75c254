// The model that training starts from.
#pragma once

#include "weft/tasks/model.h"
#include "weft/tasks/training/batch.h"

namespace weft {

struct StartOptions {
  Task task = Task::causal_lm;
  /// A classifier's, by index; one for regression. If empty, the checkpoint's. Other labels than its own get a new
  /// head.
  std::vector<std::string> labels;
  /// Only from scratch: "bytes", which is the default, or any MODEL. It sets the vocabulary's size and special ids.
  std::string tokenizer;
  /// Only from scratch, for a graph network: if not 0, the default of its config's `in_channels`.
  int64_t node_features = 0;
};

/// Loads `name` with the head that the task needs. What the checkpoint lacks of that head is drawn from `options.seed`
/// by the definition's initialisers. A YAML file starts from scratch, as does a built-in type with `random_weights`.
Model starting_model(const std::string& name, const StartOptions& start, const ModelOptions& options = {});

}  // namespace weft
