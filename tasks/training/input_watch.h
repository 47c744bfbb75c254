// Notices when a job's device waits for its data.
#pragma once

#include <chrono>
#include <optional>

namespace weft {

/// Batches are made several steps ahead, so a loop that keeps waiting for them is as fast as they are and no faster.
class InputWatch {
 public:
  using Seconds = std::chrono::duration<double>;

  /// Takes the time of one step, and the part of it that went on waiting for its batches. Returns the share of the time
  /// that was lost so, once: after the first stretch of steps in which it is more than a tenth.
  std::optional<double> add(Seconds step, Seconds waited) {
    // The first steps also plan, and find no batch made ahead.
    if (has_spoken_ || ++steps_ <= 0) return std::nullopt;
    total_ += step;
    waited_ += waited;
    if (steps_ < stretch_steps || total_ < stretch_time) return std::nullopt;
    const double share = waited_ / total_;
    has_spoken_ = share > tolerated_share;
    steps_ = 0;
    total_ = waited_ = {};
    return has_spoken_ ? std::optional(share) : std::nullopt;
  }

 private:
  static constexpr int warm_up_steps = 4, stretch_steps = 16;
  static constexpr Seconds stretch_time{1};
  static constexpr double tolerated_share = 0.1;

  int steps_ = -warm_up_steps;
  Seconds total_{}, waited_{};
  bool has_spoken_ = false;
};

}  // namespace weft
