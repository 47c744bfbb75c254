// Sums the flat gradient buffer over all ranks, while the backward pass still fills it.
#pragma once

#include "weft/ops/training/flat_layout.h"
#include "weft/runtime/all_reduce.h"

namespace weft {

/// Cuts the buffer into equal slices, in the order in which a backward pass is likely to finish them. That order is
/// the same for all programs, so ranks need not run the same one.
class GradientExchange {
 public:
  /// `layout` is that of `graph`'s parameters in `gradients`.
  GradientExchange(const Context& context, const Ranks& ranks, const Graph& graph, const FlatLayout& layout,
                   const TensorView& gradients);

  /// Calls `last_pass`, which launches a program with marks, and sums. A rank that has no pass to run gives none.
  void sum(const std::function<void()>& last_pass) const;

 private:
  friend class SliceMarks;

  int64_t slice_size_;
  std::vector<size_t> turns_;  // For each slice of the buffer, when it is summed.
  std::shared_ptr<AllReduce> all_reduce_;
};

/// Follows the writes of a backward pass as they are added to a graph, and marks each slice after its last one.
class SliceMarks {
 public:
  /// With no exchange it adds nothing.
  explicit SliceMarks(const GradientExchange* exchange);

  /// Announces a write of `count` elements. All come before the first `after`.
  void expect(int64_t offset, int64_t count);
  /// `sums` is the buffer after that write. Both return its next version.
  Variable after(Variable sums, int64_t offset, int64_t count);
  /// Marks the remaining slices, among them always the first of the buffer.
  Variable finish(Variable sums);

 private:
  /// The slices that a write touches, from the first to past the last.
  std::pair<size_t, size_t> touched(int64_t offset, int64_t count) const;
  Variable mark(Variable sums, size_t slice);

  const GradientExchange* exchange_;
  std::map<size_t, int> writes_left_;  // Of each slice that is not yet marked.
};

}  // namespace weft
