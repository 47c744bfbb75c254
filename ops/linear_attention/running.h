// Causal linear attention a token at a time. For each head, a row of sums has a line for each column of the values, and
// one for their column of ones: the sum of the keys' features, weighted by that column.
#pragma once

#include "weft/ops/linear_attention/steps.h"

namespace weft::kernelized {

/// What a line's sum weighs the row's features by.
WEFT_HOST_DEVICE inline float padded_value(const float* row, const Heads& heads, int line) {
  const int head = line / (heads.size + 1), column = line % (heads.size + 1);
  return column < heads.size ? row[head * heads.size + column] : 1;
}

/// The rows of `RunningSums::sums`.
class KeptSums {
 public:
  explicit KeptSums(const TensorView& sums) : rows_(sums), last_(std::min<int64_t>(sums.rows() - 1, INT32_MAX)) {}

  /// Null for row 0, which holds nothing.
  WEFT_HOST_DEVICE float* operator[](int32_t row) const {
    return checked_index("a row of sums", row, last_) ? rows_[row] : nullptr;
  }

 private:
  Rows<float> rows_;
  int32_t last_;
};

struct StartWork {
  Heads heads;
  Rows<float> keys, values;
  KeptSums sums;
  const RowSpan* spans;
  const int32_t* rows;
  int sequences, tokens;
  Carver scratch;
  Vectors key_features;

  StartWork(const Operands& operands, const StartSums& op)
      : heads(op.heads),
        keys(operands.inputs[StartSums::keys]),
        values(operands.inputs[StartSums::values]),
        sums(operands.outputs[0]),
        spans(static_cast<const RowSpan*>(operands.inputs[StartSums::spans].data)),
        rows(static_cast<const int32_t*>(operands.inputs[StartSums::rows].data)),
        sequences(operands.inputs[StartSums::spans].rows()),
        tokens(operands.inputs[StartSums::keys].rows()),
        scratch(operands.scratch),
        key_features{scratch.take(operands.inputs[StartSums::keys].elements()), heads.count, heads.size} {}
};

template <class Steps>
void start_sums(const Steps& steps, const StartWork& w) {
  const int size = w.heads.size, heads = w.heads.count, lines = heads * (size + 1);
  steps.each(
      w.tokens, WEFT_STEP(int64_t row) {
        team::share(heads * size, [&](int i) { w.key_features[row * heads][i] = feature(w.keys[row][i]); });
      });
  steps.each(
      int64_t{w.sequences} * lines, WEFT_STEP(int64_t index) {
        const int sequence = index / lines, line = index % lines, head = line / (size + 1);
        float* const sums = w.sums[w.rows[sequence]];
        if (!sums) return;
        const RowSpan span = w.spans[sequence];
        float* sum = sums + int64_t{line} * size;
        team::share(size, [&](int i) { sum[i] = 0; });
        team::add_weighted(
            sum, size, span.size(), [&](int i) { return padded_value(w.values[span.begin + i], w.heads, line); },
            [&](int i) { return w.key_features[int64_t{span.begin + i} * heads + head]; });
      });
}

struct RunningWork {
  /// One row of `rows`.
  struct Turn {
    int32_t written, read;
  };

  Heads heads;
  Rows<float> queries, keys, values, out;
  KeptSums sums;
  int32_t* owners;
  SlotLists lists;
  const Turn* turns;
  int rows;
  Carver scratch;
  Vectors query_features, key_features, products;  ///< The last are those of the query with each line.

  RunningWork(const Operands& operands, const RunningAttention& op)
      : heads(op.heads),
        queries(operands.inputs[RunningAttention::queries]),
        keys(operands.inputs[RunningAttention::keys]),
        values(operands.inputs[RunningAttention::values]),
        out(operands.outputs[0]),
        sums(operands.inputs[RunningAttention::sums]),
        owners(static_cast<int32_t*>(operands.inputs[RunningAttention::owners].data)),
        lists(operands.inputs[RunningAttention::table], operands.inputs[RunningAttention::places],
              operands.inputs[RunningAttention::owners].elements()),
        turns(static_cast<const Turn*>(operands.inputs[RunningAttention::rows].data)),
        rows(operands.outputs[0].rows()),
        scratch(operands.scratch),
        query_features(take(heads.size)),
        key_features(take(heads.size)),
        products(take(heads.size + 1)) {}

  Vectors take(int size) { return {scratch.take(int64_t{rows} * heads.count * size), heads.count, size}; }

  /// The sums over a row's earlier tokens, if it has any.
  WEFT_HOST_DEVICE const float* earlier_sums(int row) const {
    const auto place = lists.place(row);
    if (place.earlier == 0) return nullptr;
    const float* named = sums[turns[row].read];
    return named ? named : sums[owners[lists.slot(place, place.earlier - 1)]];
  }
};

template <class Steps>
void attend_running(const Steps& steps, const RunningWork& w) {
  const int size = w.heads.size, heads = w.heads.count, lines = heads * (size + 1);
  steps.each(
      int64_t{w.rows} * heads, WEFT_STEP(int64_t vector) {
        const int row = vector / heads, first = vector % heads * size;
        team::share(size, [&](int i) {
          w.query_features[vector][i] = feature(w.queries[row][first + i]);
          w.key_features[vector][i] = feature(w.keys[row][first + i]);
        });
        if (first == 0 && team::rank() == 0 && w.turns[row].written)
          w.owners[w.lists.place(row).slot] = w.turns[row].written;
      });
  steps.each(
      int64_t{w.rows} * lines, WEFT_STEP(int64_t index) {
        const int row = index / lines, line = index % lines;
        float* const sums = w.sums[w.turns[row].written];
        if (!sums) return;
        const int64_t first = int64_t{line} * size, vector = index / (size + 1);
        const float *earlier = w.earlier_sums(row), *key = w.key_features[vector];
        const float value = padded_value(w.values[row], w.heads, line);
        float* sum = sums + first;
        team::share(size, [&](int i) { sum[i] = (earlier ? earlier[first + i] : 0) + value * key[i]; });
        const float product = team::dot(sum, w.query_features[vector], size);
        if (team::rank() == 0) w.products.data[index] = product;
      });
  steps.each(
      int64_t{w.rows} * heads, WEFT_STEP(int64_t vector) {
        const int row = vector / heads;
        divide(w.sums[w.turns[row].written] ? w.products[vector] : nullptr, size, w.out[row] + vector % heads * size);
      });
}

}  // namespace weft::kernelized
