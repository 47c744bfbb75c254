// A job's output_dir: its checkpoints, its metrics and at last its model.
#pragma once

#include "weft/formats/file.h"
#include "weft/tasks/training/job_inputs.h"

namespace weft {

/// What a resume needs beside the Trainer's own state.
struct JobState {
  Recipe recipe;
  DataPosition position;
  StepResult last;
  // Of the steps since the last log.
  double loss_sum = 0;
  int64_t unlogged = 0;
};

/// Whenever the process dies, the folder holds whole checkpoints only. It removes nothing that no job wrote.
/// Only the leading rank changes it.
class JobFolder {
 public:
  /// Throws if the job may not use its folder, and changes nothing. `job` must outlive it.
  explicit JobFolder(const TrainingJob& job);

  /// Takes the folder for this process. With `resume`, moves `trainer` and `state` to the last checkpoint, if any.
  void begin(Trainer& trainer, JobState& state);

  void log(const StepLog& entry);
  void draw_curve() const;

  void save(const Model& model, const Trainer& trainer, const JobState& state) const;
  /// Says which it is, for a message.
  std::string last_checkpoint() const;
  /// Removes the checkpoints beyond `save_total_limit`, oldest first.
  void prune() const;
  /// Makes the folder itself a checkpoint of `model`.
  void publish(const Model& model);

 private:
  void require_permission();
  void require_inputs_elsewhere() const;
  void restore(const std::filesystem::path& checkpoint, Trainer& trainer, JobState& state);
  std::map<int64_t, std::filesystem::path> checkpoints() const;
  void write_manifest() const;
  void unpublish();
  void remove(const std::filesystem::path& entry) const;

  const TrainingJob& job_;
  Ranks ranks_;
  std::filesystem::path path_;
  std::vector<std::string> published_;  // The model's entries in the folder itself.
  std::optional<File> lock_, metrics_file_;
  std::string metrics_;
};

}  // namespace weft
