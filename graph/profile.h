// The times of kernels, beside what they had to do.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "weft/graph/op.h"

namespace weft {

/// Put one in `ModelOptions` or `ExecutorOptions`. Safe to use from many threads.
class Profile {
 public:
  /// An op of one layer, at one size.
  struct Site {
    std::string scope, op;
    Device device;
    DType dtype = f32;  ///< Of its first input, which for a matmul is what it multiplies in.
    Shape shape;        ///< Of its first output.
    // Of all its runs together.
    int64_t runs = 0;
    double seconds = 0;
    Cost cost;
  };

  struct Run {
    int site = 0;
    double start = 0, seconds = 0;  ///< It starts so long after the profile was made.
  };

  /// Later runs count in their sites, but are not kept.
  static constexpr size_t most_runs = 500'000;

  /// Adds a run that has just ended.
  void record(const Site& run);

  /// In the order in which they first ran.
  std::vector<Site> sites() const;
  std::vector<Run> runs() const;

 private:
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  mutable std::mutex mutex_;
  std::map<std::string, int> numbers_;  // Of the sites.
  std::vector<Site> sites_;
  std::vector<Run> runs_;
};

}  // namespace weft
