// Where the clusters of each sequence lie in an array that has a row for each.
#pragma once

#include <algorithm>

#include "weft/ops/attention/long_sequences.h"

namespace weft::clustered {

/// A sequence has no more clusters than tokens, so there are never more slots than rows, however short the sequences.
class Slots {
 public:
  Slots(const TensorView& spans, int rows, int clusters, int shortest)
      : tiling(spans, rows),
        clusters_(clusters),
        shortest_(shortest),
        is_even_(int64_t{tiling.sequences()} * clusters <= rows) {}

  WEFT_HOST_DEVICE RowSpan span(int sequence) const { return span_if_long(tiling, sequence, shortest_); }
  WEFT_HOST_DEVICE int clusters_in(RowSpan span) const { return span.size() < clusters_ ? span.size() : clusters_; }
  /// The most that any sequence has.
  WEFT_HOST_DEVICE int most_clusters() const { return clusters_in({0, tiling.rows()}); }

  WEFT_HOST_DEVICE int count() const { return is_even_ ? tiling.sequences() * clusters_ : tiling.rows(); }
  WEFT_HOST_DEVICE int first(int sequence) const {
    return is_even_ ? sequence * clusters_ : tiling.span(sequence).begin;
  }
  WEFT_HOST_DEVICE int sequence_of(int slot) const { return is_even_ ? slot / clusters_ : tiling.sequence_of(slot); }

  Tiling tiling;

 private:
  int clusters_, shortest_;
  bool is_even_;  // Whether each sequence has room for all clusters. If not, its slots are its own rows.
};

}  // namespace weft::clustered
