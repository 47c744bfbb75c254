// The keys that a query reads, whether they are packed or lie in a cache, for the kernels that serve both.
#pragma once

#include "weft/ops/attention/operands.h"

namespace weft::cuda {

template <class T>
struct KeyList {
  Rows<T> keys, values;
  const int32_t* slots;  ///< Or null, if they lie in order from `first`.
  int first, count;

  /// It must pass the source's `checked`, which is apart so that it need not wait for this load.
  __device__ int row_of(int key) const { return slots ? slots[first + key] : first + key; }
};

/// Queries that read the same keys: rows of one head, or heads of one row.
struct QueryGroup {
  int row, row_step, head, head_step, count;
  int place;  ///< The key at which the first stands.

  /// Without its first `skipped` queries.
  __device__ QueryGroup from(int skipped) const {
    return {row + skipped * row_step,  row_step, head + skipped * head_step, head_step, count - skipped,
            place + skipped * row_step};
  }
};

// A source has units, each a list of keys with its group of queries for every head of keys.

/// A unit is a sequence.
template <class T>
struct Packed : PackedOperands<T> {
  static constexpr bool has_own_key = false;

  __host__ __device__ int units() const { return this->query_tiling.sequences() + 1; }
  __device__ static int checked(int row) { return row; }

  __device__ KeyList<T> keys_of(int unit) const {
    const RowSpan span = this->key_span(unit);
    return {this->keys, this->values, nullptr, span.begin, span.size()};
  }

  __device__ QueryGroup queries_of(int unit, int head, int key_count) const {
    const RowSpan span = this->query_tiling.span(unit);
    return {span.begin, 1, head, 0, span.size(), key_count - span.size()};
  }

  __device__ KeyList<T> keys_of_query(int row, int& place) const {
    const Pairing pairing = this->pairing(this->query_tiling.sequence_of(row));
    const int first = pairing.keys.begin;
    place = pairing.place(row) - first;
    return {this->keys, this->values, nullptr, first, pairing.end_key(row) - first};
  }
};

/// A unit is a row. Its own key and value follow those of its list.
template <class T>
struct Cached : CachedOperands<T> {
  static constexpr bool has_own_key = true;

  __host__ __device__ int units() const { return this->rows; }
  __device__ int checked(int row) const { return this->lists.checked(row); }

  __device__ KeyList<T> keys_of(int unit) const {
    const auto place = this->lists.place(unit);
    return {this->cached_keys, this->cached_values, this->lists.table, place.list, place.earlier};
  }

  __device__ QueryGroup queries_of(int unit, int head, int key_count) const {
    return {unit, 0, head, 1, this->heads.group, key_count};
  }

  __device__ KeyList<T> keys_of_query(int row, int& place) const {
    place = this->lists.place(row).earlier;
    return keys_of(row);
  }
};

}  // namespace weft::cuda
