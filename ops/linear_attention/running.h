// Causal linear attention a token at a time. A row of sums has a line for each column of the keys: what that feature
// has gathered of its head's values, and last its own total.
#pragma once

#include "weft/ops/linear_attention/steps.h"

namespace weft::kernelized {

struct StartWork {
  Heads heads;
  Rows<float> keys, values, sums;
  const RowSpan* spans;
  const int32_t* rows;
  int sequences;
  Carver scratch{nullptr};

  StartWork(const Operands& operands, const StartSums& op)
      : heads(op.heads),
        keys(operands.inputs[StartSums::keys]),
        values(operands.inputs[StartSums::values]),
        sums(operands.outputs[0]),
        spans(static_cast<const RowSpan*>(operands.inputs[StartSums::spans].data)),
        rows(static_cast<const int32_t*>(operands.inputs[StartSums::rows].data)),
        sequences(operands.inputs[StartSums::spans].rows()) {}
};

template <class Steps>
void start_sums(const Steps& steps, const StartWork& w) {
  const int size = w.heads.size, width = w.heads.count * size;
  steps.each(
      int64_t{w.sequences} * width, WEFT_STEP(int64_t index) {
        const int sequence = index / width, column = index % width;
        if (w.rows[sequence] == 0) return;
        const RowSpan span = w.spans[sequence];
        const auto weight = [&](int i) { return feature(w.keys[span.begin + i][column]); };
        const float total = team::sum(span.size(), weight);
        float* line = w.sums[w.rows[sequence]] + int64_t{column} * (size + 1);
        team::share(size + 1, [&](int i) { line[i] = i < size ? 0 : total; });
        team::add_weighted(line, size, span.size(), weight,
                           [&](int i) { return w.values[span.begin + i] + column / size * size; });
      });
}

struct RunningWork {
  /// One row of `rows`.
  struct Turn {
    int32_t written, read;
  };
  using Place = CachedOperands<float>::Place;

  Heads heads;
  Rows<float> queries, keys, values, out, sums;
  int32_t* owners;
  const int32_t* table;
  const Place* places;
  const Turn* turns;
  int rows;
  Carver scratch{nullptr};

  RunningWork(const Operands& operands, const RunningAttention& op)
      : heads(op.heads),
        queries(operands.inputs[RunningAttention::queries]),
        keys(operands.inputs[RunningAttention::keys]),
        values(operands.inputs[RunningAttention::values]),
        out(operands.outputs[0]),
        sums(operands.inputs[RunningAttention::sums]),
        owners(static_cast<int32_t*>(operands.inputs[RunningAttention::owners].data)),
        table(static_cast<const int32_t*>(operands.inputs[RunningAttention::table].data)),
        places(static_cast<const Place*>(operands.inputs[RunningAttention::places].data)),
        turns(static_cast<const Turn*>(operands.inputs[RunningAttention::rows].data)),
        rows(operands.outputs[0].rows()) {}

  /// The sums over a row's earlier tokens, if it has any.
  WEFT_HOST_DEVICE const float* earlier_sums(int row) const {
    const Place place = places[row];
    if (place.earlier == 0) return nullptr;
    return sums[turns[row].read ? turns[row].read : owners[table[place.list + place.earlier - 1]]];
  }
};

template <class Steps>
void attend_running(const Steps& steps, const RunningWork& w) {
  const int size = w.heads.size, width = w.heads.count * size;
  steps.each(
      int64_t{w.rows} * width, WEFT_STEP(int64_t index) {
        const int row = index / width, column = index % width, written = w.turns[row].written;
        if (written == 0) return;
        const int64_t line = int64_t{column} * (size + 1);
        const float *earlier = w.earlier_sums(row), *value = w.values[row] + column / size * size;
        const float weight = feature(w.keys[row][column]);
        float* sums = w.sums[written] + line;
        team::share(size + 1,
                    [&](int i) { sums[i] = (earlier ? earlier[line + i] : 0) + weight * (i < size ? value[i] : 1); });
        if (column == 0 && team::rank() == 0) w.owners[w.places[row].slot] = written;
      });
  steps.each(
      int64_t{w.rows} * w.heads.count, WEFT_STEP(int64_t index) {
        const int row = index / w.heads.count, first = index % w.heads.count * size, written = w.turns[row].written;
        float* out = w.out[row] + first;
        team::share(size, [&](int i) { out[i] = 0; });
        if (written == 0) return;
        const auto weight = [&](int i) { return feature(w.queries[row][first + i]); };
        const auto line = [&](int i) { return w.sums[written] + int64_t{first + i} * (size + 1); };
        const float total = team::sum(size, [&](int i) { return weight(i) * line(i)[size]; });
        team::add_weighted(out, size, size, weight, line);
        team::share(size, [&](int i) { out[i] /= total + least_denominator; });
      });
}

}  // namespace weft::kernelized
