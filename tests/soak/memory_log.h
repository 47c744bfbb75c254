// The process's memory over time.
#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "weft/tasks/model.h"

namespace weft::soak {

class MemoryLog {
 public:
  /// Measures, and prints a line. No request may be under way.
  void add(int64_t requests, std::span<const Model> models);
  /// Notes the heap beside the memory of `models` on the CPU. They must hold the same plans each time.
  void add_baseline(std::span<const Model> models);
  /// Throws if memory was still growing in the last quarter of the lines, or from the first baseline to the last.
  void require_level() const;

 private:
  /// In MiB.
  struct Reading {
    double resident = 0, heap = 0, device = 0, models = 0;
  };

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<Reading> readings_;
  std::vector<double> baselines_;
  double device_free_at_first_ = 0;
};

}  // namespace weft::soak
