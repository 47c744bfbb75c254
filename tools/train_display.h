// What the user sees of a training job.
#pragma once

#include <chrono>

#include "weft/tasks/training/job.h"

namespace weft::tools {

/// A line on standard output for each logged step, and a progress bar on a terminal.
class TrainDisplay {
 public:
  explicit TrainDisplay(bool json) : json_(json) {}
  ~TrainDisplay();

  void show_step(const JobProgress& progress);
  void show_log(const StepLog& entry);

 private:
  std::string pace() const;
  /// A terminal need not be drawn at every step.
  bool is_due();

  bool json_, output_closed_ = false;
  JobProgress progress_;
  std::chrono::steady_clock::time_point drawn_;
};

}  // namespace weft::tools
