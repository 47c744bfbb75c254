// Which examples make up each batch of each step.
#pragma once

#include <cstdint>
#include <vector>

namespace weft {

struct OrderOptions {
  int64_t batch_size = 0;    ///< The most examples in a batch; 0 for no limit.
  int64_t batch_tokens = 0;  ///< The most tokens; 0 for no limit. A longer example is a batch of its own.
  int64_t batches_per_step = 1;
  bool shuffle = false;    ///< Anew for each epoch.
  bool drop_last = false;  ///< Leave out an epoch's last batch if it is not full, and not the only one.
  uint64_t seed = 0;
};

/// A place in the data. With the options, it alone decides what follows.
struct DataPosition {
  int64_t epoch = 0;
  int64_t taken = 0;  ///< Examples of that epoch.

  bool operator==(const DataPosition&) const = default;
};

struct StepExamples {
  std::vector<std::vector<int64_t>> batches;
  int64_t epoch = 0;
  DataPosition after;
};

/// Goes through the data again and again. No step spans two epochs, so the last of each may be short.
class DataOrder {
 public:
  /// `tokens` has the length of each example, and must not be empty.
  DataOrder(std::vector<int32_t> tokens, OrderOptions options);

  StepExamples step_at(DataPosition position);
  /// The steps that `epochs` take, rounded up.
  int64_t steps_in(double epochs);

 private:
  void arrange(int64_t epoch);
  /// Where the batch that starts at `begin` ends. That is `begin` if there is none.
  int64_t batch_end(int64_t begin) const;
  int64_t steps_of(int64_t epoch);

  std::vector<int32_t> tokens_;
  OrderOptions options_;
  int64_t epoch_ = -1;
  std::vector<int64_t> order_;  // Of that epoch.
};

}  // namespace weft
