// Linear attention over packed sequences, and its gradient. Both are made of one sum, `mix`. Values get a last column
// of ones, which makes that sum give the denominators too.
#pragma once

#include "weft/ops/attention/long_sequences.h"
#include "weft/ops/linear_attention/op.h"
#include "weft/ops/portable/steps.h"

namespace weft::kernelized {

constexpr int chunk_height = 64;
constexpr float least_denominator = 1e-6f;

WEFT_HOST_DEVICE inline float feature(float x) { return x > 0 ? x + 1 : expf(x); }
/// Its slope, from its value.
WEFT_HOST_DEVICE inline float feature_slope(float value) { return value > 1 ? 1 : value; }

/// Divides `size` sums by the one behind them. With no sums, it writes zeros.
WEFT_HOST_DEVICE inline void divide(const float* sums, int size, float* out) {
  team::share(size, [&](int i) { out[i] = sums ? sums[i] / (sums[size] + least_denominator) : 0; });
}

/// [rows, heads, size] in scratch.
struct Vectors {
  float* data;
  int heads, size;

  WEFT_HOST_DEVICE float* operator[](int64_t row_and_head) const { return data + row_and_head * size; }
  WEFT_HOST_DEVICE Submatrix of(RowSpan rows, int head) const {
    return {(*this)[int64_t{rows.begin} * heads + head], rows.size(), size, int64_t{heads} * size};
  }
};

struct Work : LinearSettings {
  Tiling tiling;
  Rows<float> given[3], out;
  Carver scratch;
  Vectors query_features, key_features, padded_values, sums, pairs;
  float* states;  ///< A matrix for each head of each chunk, of the sequences that have several.

  Work(const Operands& operands, const LinearSettings& settings)
      : LinearSettings(settings),
        tiling(operands.inputs[spans], operands.outputs[0].rows()),
        given{operands.inputs[queries], operands.inputs[keys], operands.inputs[values]},
        out(operands.outputs[0]),
        scratch(operands.scratch),
        query_features(take(heads.size)),
        key_features(take(heads.size)),
        padded_values(take(heads.size + 1)),
        sums(take(heads.size + 1)),
        pairs(take(chunk_height)),
        states(scratch.take(first_state(tiling.rows()) * heads.count * state_size())) {}

  Vectors take(int size) { return {scratch.take(vectors() * size), heads.count, size}; }
  int64_t vectors() const { return int64_t{tiling.rows()} * heads.count; }

  /// A sequence of several chunks has at most one for every 32 rows.
  WEFT_HOST_DEVICE static int64_t first_state(int row) { return row / (chunk_height / 2); }
  WEFT_HOST_DEVICE int64_t state_size() const { return int64_t{heads.size} * (heads.size + 1); }
  WEFT_HOST_DEVICE float* state(RowSpan sequence, int chunk, int head) const {
    return states + ((first_state(sequence.begin) + chunk) * heads.count + head) * state_size();
  }

  WEFT_HOST_DEVICE RowSpan span(int sequence) const { return span_if_long(tiling, sequence, shortest); }
  WEFT_HOST_DEVICE bool is_used(int64_t vector) const {
    return span(tiling.sequence_of(vector / heads.count)).size() > 0;
  }
  WEFT_HOST_DEVICE float* head_of(const Rows<float>& rows, int64_t vector) const {
    return rows[vector / heads.count] + vector % heads.count * heads.size;
  }
};

struct Chunk {
  RowSpan sequence, rows;
  int head;
  float* state;    ///< Of the rows outside the chunk, if there are any.
  bool is_direct;  ///< Whether the pairs within the chunk are scored one by one, and are no part of its state.

  WEFT_HOST_DEVICE Chunk(const Work& w, int64_t index) : head(index % w.heads.count) {
    const Tiling::Tile tile = w.tiling.tile(index / w.heads.count, chunk_height);
    sequence = w.span(tile.sequence), rows = tile.rows;
    const bool exists = sequence.size() > 0 && rows.size() > 0, is_alone = sequence.size() <= chunk_height;
    state = exists && !is_alone ? w.state(sequence, (rows.begin - sequence.begin) / chunk_height, head) : nullptr;
    is_direct = exists && (w.causal || is_alone);
  }

  WEFT_HOST_DEVICE Submatrix of(const Vectors& vectors) const { return vectors.of(rows, head); }
  WEFT_HOST_DEVICE Submatrix square(const Vectors& pairs) const {
    Submatrix block = of(pairs);
    block.columns = block.rows;
    return block;
  }
};

/// `out[i]` is the sum of `(a[i] . b[j]) c[j]` over the rows j of i's sequence. If it is causal, those are the rows up
/// to i, or from i on if `backwards`.
template <class Steps>
void mix(const Steps& steps, const Work& w, Vectors a, Vectors b, Vectors c, Vectors out, bool backwards) {
  const int64_t chunks = int64_t{w.tiling.count(chunk_height)} * w.heads.count;
  steps.multiply(
      chunks, b.size, c.size, WEFT_STEP(int64_t index) {
        const Chunk chunk(w, index);
        return chunk.state ? Product{{chunk.state, b.size, c.size, c.size}, chunk.of(b).transposed(), chunk.of(c)}
                           : Product{};
      });
  steps.each(
      int64_t{w.tiling.sequences()} * w.heads.count * b.size, WEFT_STEP(int64_t index) {
        const RowSpan span = w.span(index / b.size / w.heads.count);
        const int count = (span.size() + chunk_height - 1) / chunk_height, head = index / b.size % w.heads.count;
        team::share(count > 1 ? c.size : 0, [&](int column) {
          const auto element = [&](int i) -> float& {
            return w.state(span, backwards ? count - 1 - i : i, head)[index % b.size * c.size + column];
          };
          float total = 0;
          for (int i = 0; i < count; ++i) {
            const float own = element(i);
            if (w.causal) element(i) = total;
            total += own;
          }
          for (int i = 0; !w.causal && i < count; ++i) element(i) = total;
        });
      });

  steps.multiply(
      chunks, chunk_height, chunk_height, WEFT_STEP(int64_t index) {
        const Chunk chunk(w, index);
        return chunk.is_direct ? Product{chunk.square(w.pairs), chunk.of(a), chunk.of(b).transposed()} : Product{};
      });
  if (w.causal)
    steps.each(
        chunks, WEFT_STEP(int64_t index) {
          const Chunk chunk(w, index);
          const Submatrix pairs = chunk.square(w.pairs);
          for (int i = 0; chunk.is_direct && i < pairs.rows; ++i)
            team::share(backwards ? i : pairs.rows - 1 - i, [&](int j) { pairs(i, backwards ? j : i + 1 + j) = 0; });
        });
  steps.multiply(
      chunks, chunk_height, c.size, WEFT_STEP(int64_t index) {
        const Chunk chunk(w, index);
        return chunk.is_direct ? Product{chunk.of(out), chunk.square(w.pairs), chunk.of(c)} : Product{};
      });
  steps.multiply(
      chunks, chunk_height, c.size, WEFT_STEP(int64_t index) {
        const Chunk chunk(w, index);
        if (!chunk.state) return Product{};
        return Product{chunk.of(out), chunk.of(a), {chunk.state, b.size, c.size, c.size}, 1, chunk.is_direct};
      });
}

template <class Steps>
void find_sums(const Steps& steps, const Work& w) {
  steps.each(
      w.vectors(), WEFT_STEP(int64_t vector) {
        const float *query = w.head_of(w.given[Work::queries], vector), *key = w.head_of(w.given[Work::keys], vector),
                    *value = w.head_of(w.given[Work::values], vector);
        team::share(w.heads.size, [&](int i) {
          w.query_features[vector][i] = feature(query[i]);
          w.key_features[vector][i] = feature(key[i]);
          w.padded_values[vector][i] = value[i];
        });
        if (team::rank() == 0) w.padded_values[vector][w.heads.size] = 1;
      });
  mix(steps, w, w.query_features, w.key_features, w.padded_values, w.sums, false);
}

template <class Steps>
void attend(const Steps& steps, const Work& w) {
  find_sums(steps, w);
  steps.each(
      w.vectors(), WEFT_STEP(int64_t vector) {
        divide(w.is_used(vector) ? w.sums[vector] : nullptr, w.heads.size, w.head_of(w.out, vector));
      });
}

struct GradientWork : Work {
  Rows<float> of_out, of_given[3];
  Vectors of_query_features, of_key_features, of_padded_values;

  GradientWork(const Operands& operands, const LinearSettings& settings)
      : Work(operands, settings),
        of_out(operands.inputs[out_gradient]),
        of_given{operands.outputs[queries], operands.outputs[keys], operands.outputs[values]},
        of_query_features(take(heads.size)),
        of_key_features(take(heads.size)),
        of_padded_values(take(heads.size + 1)) {}
};

template <class Steps>
void find_gradients(const Steps& steps, const GradientWork& w) {
  find_sums<Steps>(steps, w);
  // The sums make way for their gradients.
  steps.each(
      w.vectors(), WEFT_STEP(int64_t vector) {
        if (!w.is_used(vector)) return;
        float* sums = w.sums[vector];
        const float* of_out = w.head_of(w.of_out, vector);
        const float inverse = 1 / (sums[w.heads.size] + least_denominator),
                    along = team::dot(sums, of_out, w.heads.size);
        team::sync();
        team::share(w.heads.size + 1,
                    [&](int i) { sums[i] = (i < w.heads.size ? of_out[i] : -along * inverse) * inverse; });
      });
  mix(steps, w, w.sums, w.padded_values, w.key_features, w.of_query_features, false);
  mix(steps, w, w.padded_values, w.sums, w.query_features, w.of_key_features, true);
  mix(steps, w, w.key_features, w.query_features, w.sums, w.of_padded_values, true);
  steps.each(
      w.vectors(), WEFT_STEP(int64_t vector) {
        const bool is_used = w.is_used(vector);
        float *query = w.head_of(w.of_given[Work::queries], vector), *key = w.head_of(w.of_given[Work::keys], vector),
              *value = w.head_of(w.of_given[Work::values], vector);
        team::share(w.heads.size, [&](int i) {
          query[i] = is_used ? w.of_query_features[vector][i] * feature_slope(w.query_features[vector][i]) : 0;
          key[i] = is_used ? w.of_key_features[vector][i] * feature_slope(w.key_features[vector][i]) : 0;
          value[i] = is_used ? w.of_padded_values[vector][i] : 0;
        });
      });
}

}  // namespace weft::kernelized
