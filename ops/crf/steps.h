// Viterbi's algorithm and the forward algorithm. A team owns a sequence, and its members share the labels.
#pragma once

#include "weft/ops/crf/op.h"
#include "weft/ops/portable/steps.h"
#include "weft/ops/sequence/op.h"

namespace weft::chain {

struct Work {
  Rows<const float> logits, scores;
  const RowSpan* spans;
  const int32_t* labels;
  const float* weights;
  int sequences, rows, width;
  void *out, *counts;

  Carver scratch;
  /// [rows, width]. The score of the paths that end in each label at each token, less the highest of those; and that
  /// of their way to it, without its logit.
  float *ending, *arriving;

  Work(const Operands& operands, const Op&)
      : logits(operands.inputs[CrfInput::logits]),
        scores(operands.inputs[CrfInput::scores]),
        spans(static_cast<const RowSpan*>(operands.inputs[CrfInput::spans].data)),
        labels(static_cast<const int32_t*>(operands.inputs[CrfInput::labels].data)),
        weights(operands.outputs.size() > 1 ? static_cast<const float*>(operands.inputs.back().data) : nullptr),
        sequences(operands.inputs[CrfInput::spans].rows()),
        rows(operands.inputs[CrfInput::logits].rows()),
        width(operands.inputs[CrfInput::logits].width()),
        out(operands.outputs.front().data),
        counts(weights ? operands.outputs.back().data : nullptr),
        scratch(operands.scratch),
        ending(scratch.take(int64_t{rows} * width)),
        arriving(scratch.take(int64_t{rows} * width)) {}

  WEFT_HOST_DEVICE const float* start() const { return scores[width]; }
  WEFT_HOST_DEVICE const float* end() const { return scores[width + 1]; }
  WEFT_HOST_DEVICE int64_t at(int row, int label = 0) const { return int64_t{row} * width + label; }
  /// Of the paths that have `from` at the token before `row`, and go on to `to`.
  WEFT_HOST_DEVICE float through(int row, int from, int to) const {
    return ending[at(row - 1, from)] + scores[from][to];
  }
};

/// Fills `ending` and `arriving` with the best path's score, or else with the logarithm of the sum of all paths'
/// `exp(score)`. Returns what it took off them.
WEFT_HOST_DEVICE inline double walk(const Work& w, RowSpan span, const int32_t* labels, bool best_only) {
  double offset = 0;
  for (int row = span.begin; row < span.end; ++row) {
    const int fixed = labels ? labels[row] : -1;
    const float highest = team::peak(w.width, [&](int to) {
      float way = w.start()[to];
      if (row > span.begin) {
        way = lowest_peak;
        for (int from = 0; from < w.width; ++from) way = fmaxf(way, w.through(row, from, to));
        float mass = best_only ? 1 : 0;
        for (int from = 0; !best_only && from < w.width; ++from) mass += expf(w.through(row, from, to) - way);
        way += logf(mass);
      }
      w.arriving[w.at(row, to)] = way;
      const float score = way + w.logits[row][to] + (row + 1 == span.end ? w.end()[to] : 0);
      return w.ending[w.at(row, to)] = fixed < 0 || fixed == to ? score : -INFINITY;
    });
    team::share(w.width, [&](int to) { w.ending[w.at(row, to)] -= highest; });
    team::sync();
    offset += highest;
  }
  return offset;
}

WEFT_HOST_DEVICE inline double log_partition(const Work& w, RowSpan span, const int32_t* labels) {
  const double offset = walk(w, span, labels, false);
  return offset + logf(team::sum(w.width, [&](int label) { return expf(w.ending[w.at(span.end - 1, label)]); }));
}

template <class Steps>
void decode(const Steps& steps, const Work& w) {
  steps.context.fill(w.out, std::byte{0}, w.rows * sizeof(int32_t));
  steps.each(
      w.sequences, WEFT_STEP(int64_t sequence) {
        const RowSpan span = w.spans[sequence];
        walk(w, span, nullptr, true);
        for (int row = span.end - 1, next = 0; team::rank() == 0 && row >= span.begin; --row) {
          const auto score = [&](int label) {
            return row + 1 == span.end ? w.ending[w.at(row, label)] : w.through(row + 1, label, next);
          };
          int best = 0;
          for (int label = 1; label < w.width; ++label) best = score(label) > score(best) ? label : best;
          static_cast<int32_t*>(w.out)[row] = next = best;
        }
      });
}

template <class Steps>
void find_loss(const Steps& steps, const Work& w) {
  steps.each(
      w.sequences, WEFT_STEP(int64_t sequence) {
        const RowSpan span = w.spans[sequence];
        double loss = 0;
        if (span.size() > 0) {
          loss = log_partition(w, span, nullptr);
          loss -= log_partition(w, span, w.labels);
        }
        if (team::rank() == 0) static_cast<float*>(w.out)[sequence] = static_cast<float>(loss);
      });
}

/// Goes back through the forward algorithm: a label's probability flows to those that lead to it, by their shares.
template <class Steps>
void find_expectations(const Steps& steps, const Work& w) {
  const int64_t scores = (w.width + 2) * w.width;
  steps.context.fill(w.out, std::byte{0}, w.at(w.rows) * sizeof(float));
  if (w.counts) steps.context.fill(w.counts, std::byte{0}, w.sequences * scores * sizeof(float));
  steps.each(
      w.sequences, WEFT_STEP(int64_t sequence) {
        const RowSpan span = w.spans[sequence];
        if (span.size() == 0) return;
        walk(w, span, w.labels, false);
        float* const marginals = static_cast<float*>(w.out);
        float* const counts = w.counts ? static_cast<float*>(w.counts) + sequence * scores : nullptr;

        float* last = marginals + w.at(span.end - 1);
        team::share(w.width, [&](int label) { last[label] = w.ending[w.at(span.end - 1, label)]; });
        team::softmax(last, w.width);
        if (w.weights) team::share(w.width, [&](int label) { last[label] *= w.weights[sequence]; });
        for (int row = span.end - 1; row > span.begin; --row) {
          team::sync();
          team::share(w.width, [&](int from) {
            for (int to = 0; to < w.width; ++to) {
              const float later = marginals[w.at(row, to)];
              if (later == 0) continue;
              const float flow = later * expf(w.through(row, from, to) - w.arriving[w.at(row, to)]);
              marginals[w.at(row - 1, from)] += flow;
              if (counts) counts[w.at(from, to)] += flow;
            }
          });
        }
        team::share(counts ? w.width : 0, [&](int label) {
          counts[w.at(w.width, label)] = marginals[w.at(span.begin, label)];
          counts[w.at(w.width + 1, label)] = last[label];
        });
      });
}

}  // namespace weft::chain
