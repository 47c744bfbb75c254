// The two attention ops, and their operands as kernels see them.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/sequence/op.h"

namespace weft {

struct Heads {
  int count, size;
  int group;  ///< Query heads for each head of keys and values.
  float scale;
};

/// The inputs that both ops start with.
struct AttentionInput {
  enum { queries, keys, values, distance_bias, count };
};

struct PackedAttention : DeviceOp<PackedAttention> {
  enum Input { query_spans = AttentionInput::count, key_spans };

  PackedAttention(Heads heads, bool causal) : heads(heads), causal(causal) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[0].type()}; }
  Layout accepts(int input) const override {
    return input <= AttentionInput::values ? Layout::rows : Layout::contiguous;
  }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Heads heads;
  bool causal;
};

struct CachedAttention : DeviceOp<CachedAttention> {
  enum Input { cached_keys = AttentionInput::count, cached_values, table, places };

  explicit CachedAttention(Heads heads) : heads(heads) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {inputs[0].type(), inputs[cached_keys].type(), inputs[cached_values].type()};
  }
  Layout accepts(int input) const override {
    return input <= AttentionInput::values ? Layout::rows : Layout::contiguous;
  }
  std::optional<int> updates(int output) const override {
    return output == 0 ? std::nullopt : std::optional(cached_keys + output - 1);
  }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Heads heads;
};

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
  WEFT_HOST_DEVICE float bias(int head, int distance) const {
    const int row = distance < -reach ? 0 : distance > reach ? 2 * reach : reach + distance;
    return biases ? biases[row * heads.count + head] : 0;
  }
};

/// Up to a tile's height of one sequence's queries, with all its keys.
struct QueryTile {
  Span queries, keys;
  int place;  ///< The key at which the first query stands, counted from the sequence's first.
};

template <class T>
struct PackedOperands : AttentionOperands<T> {
  bool causal;
  const Span *query_spans, *key_spans;
  int sequences, key_rows;

  PackedOperands(const Operands& operands, const PackedAttention& op)
      : AttentionOperands<T>(operands, op.heads),
        causal(op.causal),
        query_spans(static_cast<const Span*>(operands.inputs[PackedAttention::query_spans].data)),
        key_spans(static_cast<const Span*>(operands.inputs[PackedAttention::key_spans].data)),
        sequences(operands.inputs[PackedAttention::query_spans].rows()),
        key_rows(operands.inputs[AttentionInput::keys].rows()) {}

  // Tiles are numbered so that their count follows from the capacities alone: those of sequence s start at
  // `begin / height + s`, which leaves at most one empty. The spare rows are a last sequence, with no keys.
  int tile_count(int height) const { return this->rows / height + sequences + 1; }

  WEFT_HOST_DEVICE QueryTile tile(int index, int height) const {
    const int sequence = last_sequence([&](int s) { return begin_of(s) / height + s <= index; });
    const int begin = begin_of(sequence);
    return tile_at(sequence, begin + (index - begin / height - sequence) * height, height);
  }

  WEFT_HOST_DEVICE QueryTile tile_of_row(int row) const {
    return tile_at(last_sequence([&](int s) { return begin_of(s) <= row; }), row, 1);
  }

  /// How many keys the query at `place` sees.
  WEFT_HOST_DEVICE int visible(const QueryTile& tile, int place) const {
    return causal && place < tile.keys.size() ? place + 1 : tile.keys.size();
  }

 private:
  WEFT_HOST_DEVICE int begin_of(int sequence) const {
    return sequence < sequences ? query_spans[sequence].begin : query_spans[sequence - 1].end;
  }

  template <class Predicate>
  WEFT_HOST_DEVICE int last_sequence(const Predicate& holds) const {
    int last = 0;
    for (int above = sequences + 1; above - last > 1;) {
      const int middle = (last + above) / 2;
      holds(middle) ? last = middle : above = middle;
    }
    return last;
  }

  WEFT_HOST_DEVICE QueryTile tile_at(int sequence, int first, int height) const {
    const bool spare = sequence == sequences;
    const int end = spare ? this->rows : query_spans[sequence].end;
    Span keys = spare ? Span{} : key_spans[sequence];
    if (keys.begin < 0 || keys.end < keys.begin || keys.end > key_rows) keys = {};
    return {{first, first + height < end ? first + height : end}, keys, keys.size() - (end - first)};
  }
};

template <class T>
struct CachedOperands : AttentionOperands<T> {
  /// One row of `PagedCache::places`.
  struct Place {
    int32_t list, earlier, slot;
  };

  Rows<T> cached_keys, cached_values;
  const int32_t* table;
  const Place* places;

  CachedOperands(const Operands& operands, const CachedAttention& op)
      : AttentionOperands<T>(operands, op.heads),
        cached_keys(operands.inputs[CachedAttention::cached_keys]),
        cached_values(operands.inputs[CachedAttention::cached_values]),
        table(static_cast<const int32_t*>(operands.inputs[CachedAttention::table].data)),
        places(static_cast<const Place*>(operands.inputs[CachedAttention::places].data)) {}
};

}  // namespace weft
