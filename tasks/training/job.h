// A whole run of training, from data files to a checkpoint folder.
#pragma once

#include <functional>
#include <map>

#include "weft/formats/record_set.h"
#include "weft/tasks/training/trainer.h"

namespace weft {

/// The keys of a job file, which docs/training.md describes. A count of 0 is one that is not set.
struct TrainingJob {
  std::string model, tokenizer;
  ModelOptions model_options;  ///< Its seed is replaced by that of `training`.
  TrainOptions training;       ///< Its task must be set.

  DataSource train_data, eval_data;
  double validation_split_percentage = 0;
  std::map<std::string, std::string> columns;  ///< For a field such as "text", the data's own name.
  std::vector<std::string> labels;
  bool regression = false;
  CollatorOptions collating;
  int64_t block_size = 0;
  bool line_by_line = false;
  int token_bytes = 0;  ///< Of each id in a token file with no header.
  bool skip_bad_records = false;
  std::filesystem::path images_within;  ///< If set, a record whose image lies outside this folder is a bad one.

  // For node classification, where the data are the labelled nodes: see docs/graphs.md.
  std::filesystem::path graph, features, node_labels;
  bool undirected = false;
  std::vector<int> fanouts, eval_fanouts;
  std::optional<bool> pin_features;  ///< By default, if they would take over a quarter of the GPU's free memory.

  int64_t batch_size = 0, batch_tokens = 0, eval_batch_size = 0, max_eval_samples = 0;
  int64_t gradient_accumulation_steps = 1;
  bool shuffle = true, dataloader_drop_last = false;
  double num_train_epochs = 3;  ///< Unless `training.max_steps` is set.
  double warmup_ratio = 0;      ///< Unless `training.warmup_steps` is set.

  std::filesystem::path output_dir;
  bool overwrite = false, resume = false;
  int64_t logging_steps = 10, eval_steps = 0, save_steps = 500, save_total_limit = 0;
  bool logging_first_step = false, merge_adapters = false;
};

/// One logged step. It holds no timing, so equal jobs log equal bytes.
struct StepLog {
  int64_t step = 0;
  float loss = 0;  ///< The mean over the steps since the last log.
  double learning_rate = 0;
  float grad_norm = 0;
  double epoch = 0;
  std::optional<Evaluation> evaluation;
  std::optional<double> perplexity;  ///< Of the evaluation, for a model that predicts tokens.

  /// A line of metrics.jsonl, with its end.
  std::string json() const;
};

struct JobProgress {
  int64_t step = 0, steps = 0;
  float loss = 0;
  std::string_view unit = "tokens";  ///< Or "images", or "nodes".
  double per_second = 0, seconds_left = 0;
};

/// Each is called on the thread that runs the job, and may be empty. Messages go to `ModelOptions::log`.
struct JobObserver {
  std::function<void(std::string_view activity)> on_activity;  ///< While reading data, evaluating or saving.
  std::function<void()> on_start;                              ///< From now on there is something to save.
  std::function<void(const JobProgress&)> on_step;
  std::function<void(const StepLog&)> on_log;
  std::function<bool()> should_stop;  ///< If it says so, the job saves a checkpoint and returns.
};

/// Returns whether the job has finished, and was not stopped.
bool train(const TrainingJob& job, const JobObserver& observer = {});

}  // namespace weft
