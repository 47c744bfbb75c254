// Clustered attention for any device and shape. It stores each centroid's weights for all keys.
#pragma once

#include "weft/ops/clustered/groups.h"

namespace weft::clustered {

constexpr int keys_per_product = 256;

struct Work : Groups, OperandRows<float> {
  const int32_t* dropout_key;
  bool has_groups = false;  ///< Whether another kernel has filled their arrays.

  float *centroids, *rests;  ///< For each cluster: its mean query, and what the keys outside its best give it.
  float* weights;            ///< [heads, clusters, rows]: a centroid's for each key, with zeros for its best.
  float* top_weights;        ///< For each cluster: its weights for those.
  float* own_weights;        ///< For each vector: its weights for them.

  Work(const Operands& operands, const ClusteredSettings& settings)
      : Groups(operands, settings),
        OperandRows(operands),
        dropout_key(static_cast<const int32_t*>(operands.inputs[random_key].data)),
        centroids(scratch.take(count() * heads.size)),
        rests(scratch.take(count() * heads.size)),
        weights(scratch.take(vectors() * slots.most_clusters())),
        top_weights(scratch.take(count() * top_k)),
        own_weights(scratch.take(vectors() * top_k)) {}

  WEFT_HOST_DEVICE float* at(const Rows<float>& rows, int row, int head) const { return rows[row] + head * heads.size; }
  WEFT_HOST_DEVICE float* at(const Rows<float>& rows, int64_t vector) const {
    return at(rows, vector / heads.count, vector % heads.count);
  }
  /// The row of a cluster's i-th best key.
  WEFT_HOST_DEVICE int top_row(const Cluster& c, int i) const { return c.span.begin + top_of(c)[i]; }
  WEFT_HOST_DEVICE float* at_top(const Rows<float>& rows, const Cluster& c, int i) const {
    return at(rows, top_row(c, i), c.head);
  }
  WEFT_HOST_DEVICE float top_mass(const Cluster& c) const {
    return team::sum(top_count(c.span), [&](int i) { return top_weights[c.index * top_k + i]; });
  }
  /// What dropout leaves of a weight. A centroid goes by the row that has its number.
  WEFT_HOST_DEVICE float kept(int64_t vector, int key) const {
    return dropout_key ? dropout.mask(dropout_key)(vector, key) : 1;
  }
  WEFT_HOST_DEVICE float kept(const Cluster& c, int place) const {
    return kept(int64_t{c.span.begin + c.number} * heads.count + c.head, c.span.begin + place);
  }

  /// A cluster's row, in an array like `weights`.
  WEFT_HOST_DEVICE float* line(float* array, const Cluster& c) const {
    return array + (int64_t{c.head} * slots.most_clusters() + c.number) * rows() + c.span.begin;
  }
};

/// All clusters of one head of one sequence, against some of its keys.
struct Meeting {
  const Work& w;
  Cluster first;
  RowSpan keys;

  /// With all keys; `index` is `sequence * heads + head`.
  WEFT_HOST_DEVICE static Meeting whole(const Work& w, int64_t index) {
    const Cluster first = w.cluster(index / w.heads.count, index % w.heads.count, 0);
    return {w, first, first.span};
  }
  WEFT_HOST_DEVICE static Meeting part(const Work& w, int64_t index) {
    const Tiling::Tile tile = w.slots.tiling.tile(index / w.heads.count, keys_per_product);
    const Cluster first = w.cluster(tile.sequence, index % w.heads.count, 0);
    return {w, first, first.exists && tile.rows.size() > 0 ? tile.rows : RowSpan{}};
  }
  static int64_t wholes(const Work& w) { return int64_t{w.slots.tiling.sequences()} * w.heads.count; }
  static int64_t parts(const Work& w) { return int64_t{w.slots.tiling.count(keys_per_product)} * w.heads.count; }

  WEFT_HOST_DEVICE int clusters() const { return w.slots.clusters_in(first.span); }
  WEFT_HOST_DEVICE Submatrix by_cluster(float* array) const {
    return {array + first.index * w.heads.size, clusters(), w.heads.size, int64_t{w.heads.count} * w.heads.size};
  }
  WEFT_HOST_DEVICE Submatrix by_key(const Rows<float>& rows) const {
    return {w.at(rows, keys.begin, first.head), keys.size(), w.heads.size, rows.stride};
  }
  WEFT_HOST_DEVICE Submatrix by_pair(float* array) const {
    return {w.line(array, first) + (keys.begin - first.span.begin), clusters(), keys.size(), w.rows()};
  }
};

/// For each cluster, the sum or the mean of its members' `rows`.
template <class Steps>
void sum_members(const Steps& steps, const Work& w, Rows<float> rows, float* sums, bool mean) {
  steps.each(
      w.count(), WEFT_STEP(int64_t index) {
        const Cluster c = w.cluster(index);
        if (!c.exists) return;
        float* sum = sums + index * w.heads.size;
        const int32_t* members = w.rows_of(c);
        const auto member = [&](int i) { return w.at(rows, members[i], c.head); };
        team::share(w.heads.size, [&](int i) { sum[i] = 0; });
        team::add_weighted(
            sum, w.heads.size, w.size(c), [](int) { return 1.f; }, member);
        if (mean && w.size(c) > 1) team::share(w.heads.size, [&](int i) { sum[i] /= w.size(c); });
      });
}

/// `pairs` gets the product of each cluster's vector with each of the sequence's `rows`.
template <class Steps>
void score_pairs(const Steps& steps, const Work& w, float* vectors, Rows<float> rows, float* pairs, float factor) {
  steps.multiply(
      Meeting::parts(w), w.slots.most_clusters(), keys_per_product, WEFT_STEP(int64_t index) {
        const Meeting m = Meeting::part(w, index);
        return Product{m.by_pair(pairs), m.by_cluster(vectors), m.by_key(rows).transposed(), factor};
      });
}

/// Each cluster's vector becomes the sum of the sequence's `rows`, weighted by `pairs`.
template <class Steps>
void gather_rows(const Steps& steps, const Work& w, float* pairs, Rows<float> rows, float* vectors) {
  steps.multiply(
      Meeting::wholes(w), w.slots.most_clusters(), w.heads.size, WEFT_STEP(int64_t index) {
        const Meeting m = Meeting::whole(w, index);
        return Product{m.by_cluster(vectors), m.by_pair(pairs), m.by_key(rows)};
      });
}

/// `products[i]` becomes `factor` times the product of `vector` with the cluster's i-th best of `rows`.
WEFT_HOST_DEVICE inline void score_top(const Work& w, const Cluster& c, const float* vector, const Rows<float>& rows,
                                       float factor, float* products) {
  team::dots(
      vector, w.heads.size, w.top_count(c.span), [&](int i) { return w.at_top(rows, c, i); }, products);
  team::share(w.top_count(c.span), [&](int i) { products[i] *= factor; });
}

/// Fills `centroids`, `top`, and the three arrays of weights, before dropout. A vector's own weights sum to 1.
template <class Steps>
void find_weights(const Steps& steps, const Work& w) {
  if constexpr (!Steps::on_gpu) {
    sort_on_cpu(w, steps.context);
  } else if (!w.has_groups) {
    sort_on_gpu(w, steps.context);
  }
  sum_members(steps, w, w.query_rows, w.centroids, true);
  score_pairs(steps, w, w.centroids, w.key_rows, w.weights, w.heads.scale);
  steps.each(
      w.count(), WEFT_STEP(int64_t index) {
        const Cluster c = w.cluster(index);
        if (!c.exists) return;
        float* line = w.line(w.weights, c);
        if (w.top_k > 0 && !w.has_groups) choose_best(line, c.span.size(), w.top_count(c.span), w.top_of(c));
        team::softmax(line, c.span.size());
        team::share(w.top_count(c.span), [&](int i) {
          w.top_weights[index * w.top_k + i] = line[w.top_of(c)[i]];
          line[w.top_of(c)[i]] = 0;
        });
      });
  if (w.top_k == 0) return;
  steps.each(
      w.vectors(), WEFT_STEP(int64_t vector) {
        const Cluster c = w.cluster_of(vector);
        float* own = w.own_weights + vector * w.top_k;
        score_top(w, c, w.at(w.query_rows, vector), w.key_rows, w.heads.scale, own);
        team::softmax(own, w.top_count(c.span));
      });
}

template <class Steps>
void drop_weights(const Steps& steps, const Work& w) {
  if (!w.dropout_key) return;
  steps.each(
      w.count(), WEFT_STEP(int64_t index) {
        const Cluster c = w.cluster(index);
        team::share(c.exists ? c.span.size() : 0, [&](int key) { w.line(w.weights, c)[key] *= w.kept(c, key); });
      });
}

template <class Steps>
void attend(const Steps& steps, const Work& w) {
  find_weights(steps, w);
  drop_weights(steps, w);
  gather_rows(steps, w, w.weights, w.value_rows, w.rests);
  steps.each(
      w.vectors(), WEFT_STEP(int64_t vector) {
        const Cluster c = w.cluster_of(vector);
        float *out = w.at(w.out, vector), *own = w.own_weights + vector * w.top_k;
        const int count = w.top_count(c.span);
        const float mass = w.top_mass(c);
        team::share(count, [&](int i) { own[i] *= mass * w.kept(vector, w.top_row(c, i)); });
        team::share(w.heads.size, [&](int i) { out[i] = c.exists ? w.rests[c.index * w.heads.size + i] : 0; });
        team::sync();
        team::add_weighted(
            out, w.heads.size, count, [&](int i) { return own[i]; },
            [&](int i) { return w.at_top(w.value_rows, c, i); });
      });
}

}  // namespace weft::clustered
