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
  /// Throws if memory was still growing in the last half of the lines.
  void require_level() const;

 private:
  /// In MiB.
  struct Reading {
    double resident = 0, heap = 0, device = 0, models = 0;
  };

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<Reading> readings_;
  double device_free_at_first_ = 0;
};

}  // namespace weft::soak
