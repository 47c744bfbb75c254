// The operands of attention as kernels see them, on the host and on the device.
#pragma once

#include "weft/ops/attention/op.h"
#include "weft/ops/attention/slot_lists.h"
#include "weft/ops/sequence/op.h"
#include "weft/ops/softmax/peak.h"
#include "weft/runtime/error.h"

namespace weft {

template <class T>
struct AttentionOperands {
  Heads heads;
  Rows<T> queries, keys, values, out;
  int rows;
  const float* biases;
  int reach;

  AttentionOperands(const Operands& operands, Heads heads)
      : heads(heads),
        queries(operands.inputs[AttentionInput::queries]),
        keys(operands.inputs[AttentionInput::keys]),
        values(operands.inputs[AttentionInput::values]),
        out(operands.outputs[0]),
        rows(operands.outputs[0].rows()),
        biases(static_cast<const float*>(operands.inputs[AttentionInput::distance_bias].data)),
        reach(operands.inputs[AttentionInput::distance_bias].rows() / 2) {}

  WEFT_HOST_DEVICE int query_column(int head) const { return head * heads.size; }
  WEFT_HOST_DEVICE int key_column(int head) const { return head / heads.group * heads.size; }

  /// For a key `distance` places after its query.
  WEFT_HOST_DEVICE int bias_index(int head, int distance) const {
    return (distance < -reach ? 0 : distance > reach ? 2 * reach : reach + distance) * heads.count + head;
  }
  WEFT_HOST_DEVICE float bias(int head, int distance) const { return biases ? biases[bias_index(head, distance)] : 0; }
};

/// Cuts packed rows into tiles that keep to one sequence. The spare rows count as one more sequence.
class Tiling {
 public:
  struct Tile {
    int sequence;
    RowSpan rows;  ///< Perhaps none.
  };

  Tiling(const TensorView& spans, int rows)
      : spans_(static_cast<const RowSpan*>(spans.data)), sequences_(spans.rows()), rows_(rows) {}

  // The tiles of sequence s are numbered from `begin / height + s`. That leaves at most one of them empty, and makes
  // their count follow from the capacities alone.
  int count(int height) const { return rows_ / height + sequences_ + 1; }

  WEFT_HOST_DEVICE int first_tile(int sequence, int height) const { return span(sequence).begin / height + sequence; }

  WEFT_HOST_DEVICE Tile tile(int index, int height) const {
    return tile_of(last_sequence([&](int s) { return first_tile(s, height) <= index; }), index, height);
  }

  /// The same, if its sequence is known.
  WEFT_HOST_DEVICE Tile tile_of(int sequence, int index, int height) const {
    const RowSpan all = span(sequence);
    const int first = all.begin + (index - first_tile(sequence, height)) * height;
    return {sequence, {first, first + height < all.end ? first + height : all.end}};
  }

  WEFT_HOST_DEVICE int sequence_of(int row) const {
    return last_sequence([&](int s) { return span(s).begin <= row; });
  }

  WEFT_HOST_DEVICE int sequences() const { return sequences_; }
  WEFT_HOST_DEVICE int rows() const { return rows_; }
  WEFT_HOST_DEVICE RowSpan span(int sequence) const {
    return sequence < sequences_ ? spans_[sequence] : RowSpan{spans_[sequence - 1].end, rows_};
  }

 private:
  template <class Predicate>
  WEFT_HOST_DEVICE int last_sequence(const Predicate& holds) const {
    int last = 0;
    for (int above = sequences_ + 1; above - last > 1;) {
      const int middle = (last + above) / 2;
      holds(middle) ? last = middle : above = middle;
    }
    return last;
  }

  const RowSpan* spans_;
  int sequences_, rows_;
};

/// The queries and keys of one sequence, by their rows. The last query stands at the last key.
struct Pairing {
  RowSpan queries, keys;
  bool causal;

  /// The key at which a query stands.
  WEFT_HOST_DEVICE int place(int query) const { return query - queries.end + keys.end; }
  /// The end of the keys that a query sees, and the first query that sees a key.
  WEFT_HOST_DEVICE int end_key(int query) const { return causal && query < queries.end ? place(query) + 1 : keys.end; }
  WEFT_HOST_DEVICE int first_query(int key) const {
    return causal && key > place(queries.begin) ? key - keys.end + queries.end : queries.begin;
  }
};

template <class T>
struct PackedOperands : AttentionOperands<T> {
  bool causal;
  int longest;
  Tiling query_tiling, key_tiling;  ///< Only the gradient needs the keys to be packed.
  DropoutSite dropout;
  const int32_t* random_key;
  float* log_masses;

  PackedOperands(const Operands& operands, const PackedSettings& settings)
      : AttentionOperands<T>(operands, settings.heads),
        causal(settings.causal),
        longest(settings.longest),
        query_tiling(operands.inputs[PackedAttention::query_spans], this->rows),
        key_tiling(operands.inputs[PackedAttention::key_spans], operands.inputs[AttentionInput::keys].rows()),
        dropout(settings.dropout),
        random_key(static_cast<const int32_t*>(operands.inputs[PackedAttention::random_key].data)),
        log_masses(static_cast<float*>(operands.outputs[1].data)) {
    if (int64_t{this->rows} * settings.heads.count > INT32_MAX)
      throw Error("attention: its rows times its heads must stay under 2^31");
  }

  /// The spare queries have no keys, nor has a sequence whose span lies outside them.
  WEFT_HOST_DEVICE RowSpan key_span(int sequence) const {
    const RowSpan keys = sequence < key_tiling.sequences() ? key_tiling.span(sequence) : RowSpan{};
    return 0 <= keys.begin && keys.begin <= keys.end && keys.end <= key_tiling.rows() ? keys : RowSpan{};
  }

  WEFT_HOST_DEVICE Pairing pairing(int sequence) const {
    if (sequence == query_tiling.sequences() || query_tiling.span(sequence).size() > longest) return {};
    return {query_tiling.span(sequence), key_span(sequence), causal};
  }

  /// Indexed by `softmax_index` and the key's row.
  WEFT_HOST_DEVICE Mask mask() const { return dropout.mask(random_key); }
  WEFT_HOST_DEVICE int softmax_index(int query, int head) const { return query * this->heads.count + head; }
};

template <class T>
struct CachedOperands : AttentionOperands<T> {
  Rows<T> cached_keys, cached_values;
  SlotLists lists;

  CachedOperands(const Operands& operands, const CachedAttention& op)
      : AttentionOperands<T>(operands, op.heads),
        cached_keys(operands.inputs[CachedAttention::cached_keys]),
        cached_values(operands.inputs[CachedAttention::cached_values]),
        lists(operands.inputs[CachedAttention::table], operands.inputs[CachedAttention::places],
              operands.inputs[CachedAttention::cached_keys].rows()) {}
};

}  // namespace weft
