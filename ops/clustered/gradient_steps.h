// The gradient of clustered attention, for any device and shape. A slope is the gradient of an unscaled score.
#pragma once

#include "weft/ops/clustered/steps.h"

namespace weft::clustered {

struct GradientWork : Work {
  Rows<float> of_out, of_queries, of_keys, of_values;
  float *of_centroids, *of_rests;
  float *slopes, *own_slopes;  ///< Laid out as the weights are.
  float* of_masses;            ///< For each vector: its part of the gradient of its cluster's `top_mass`.
  /// For each cluster, and `top_at_once` of its best keys: what its members add to the gradients of the key and its
  /// value.
  int top_at_once;
  float* of_top;

  GradientWork(const Operands& operands, const ClusteredSettings& settings)
      : Work(operands, settings),
        of_out(operands.inputs[out_gradient]),
        of_queries(operands.outputs[queries]),
        of_keys(operands.outputs[keys]),
        of_values(operands.outputs[values]),
        of_centroids(scratch.take(count() * heads.size)),
        of_rests(rests),
        slopes(scratch.take(vectors() * slots.most_clusters())),
        own_slopes(scratch.take(vectors() * top_k)),
        of_masses(scratch.take(vectors())),
        top_at_once(std::min(top_k, 2 * (rows() / slots.count()))),
        of_top(scratch.take(count() * top_at_once * 2 * heads.size)) {}
};

/// The reverse of `gather_rows`: each of the `rows` becomes the weighted sum of the clusters' vectors.
template <class Steps>
void spread_vectors(const Steps& steps, const Work& w, float* pairs, float* vectors, Rows<float> rows) {
  steps.multiply(
      Meeting::parts(w), keys_per_product, w.heads.size, WEFT_STEP(int64_t index) {
        const Meeting m = Meeting::part(w, index);
        return Product{m.by_key(rows), m.by_pair(pairs).transposed(), m.by_cluster(vectors)};
      });
}

/// Goes back through each vector's softmax, and leaves in `own_weights` what the values were multiplied by.
template <class Steps>
void find_own_slopes(const Steps& steps, const GradientWork& w) {
  steps.each(
      w.vectors(), WEFT_STEP(int64_t vector) {
        const Cluster c = w.cluster_of(vector);
        const int count = w.top_count(c.span);
        float *weights = w.own_weights + vector * w.top_k, *slopes = w.own_slopes + vector * w.top_k;
        score_top(w, c, w.at(w.of_out, vector), w.value_rows, 1, slopes);
        const float mass = w.top_mass(c);
        const float mean =
            team::sum(count, [&](int i) { return weights[i] * (slopes[i] *= w.kept(vector, w.top_row(c, i))); });
        team::share(count, [&](int i) {
          slopes[i] = w.heads.scale * mass * weights[i] * (slopes[i] - mean);
          weights[i] *= mass * w.kept(vector, w.top_row(c, i));
        });
        if (team::rank() == 0) w.of_masses[vector] = mean;
      });
}

/// Goes back through each centroid's softmax. The weights of its best keys act only through their sum.
template <class Steps>
void find_slopes(const Steps& steps, const GradientWork& w) {
  score_pairs(steps, w, w.of_rests, w.value_rows, w.slopes, 1);
  steps.each(
      w.count(), WEFT_STEP(int64_t index) {
        const Cluster c = w.cluster(index);
        if (!c.exists) return;
        float *weights = w.line(w.weights, c), *slopes = w.line(w.slopes, c);
        const float of_mass =
            team::sum(w.size(c), [&](int i) { return w.of_masses[int64_t{w.rows_of(c)[i]} * w.heads.count + c.head]; });
        const float mean = w.top_mass(c) * of_mass + team::sum(c.span.size(), [&](int key) {
                             return weights[key] * (slopes[key] *= w.kept(c, key));
                           });
        team::share(c.span.size(), [&](int key) { slopes[key] = w.heads.scale * weights[key] * (slopes[key] - mean); });
        team::sync();
        team::share(w.top_count(c.span), [&](int i) {
          slopes[w.top_of(c)[i]] = w.heads.scale * w.top_weights[index * w.top_k + i] * (of_mass - mean);
        });
      });
}

/// Adds what the members of each cluster give to `top_at_once` of its best keys, from the `first` on.
template <class Steps>
void add_to_top(const Steps& steps, const GradientWork& w, int first) {
  const int size = w.heads.size;
  steps.each(
      w.count() * w.top_at_once * 2, WEFT_STEP(int64_t index) {
        const Cluster c = w.cluster(index / 2 / w.top_at_once);
        const int place = first + index / 2 % w.top_at_once;
        if (!c.exists || place >= w.top_count(c.span)) return;
        const float* factors = (index % 2 ? w.own_weights : w.own_slopes) + int64_t{c.head} * w.top_k + place;
        const Rows<float> rows = index % 2 ? w.of_out : w.query_rows;
        const int32_t* members = w.rows_of(c);
        const auto factor = [&](int i) { return factors[int64_t{members[i]} * w.heads.count * w.top_k]; };
        float* sum = w.of_top + index * size;
        team::share(size, [&](int i) { sum[i] = 0; });
        team::add_weighted(sum, size, w.size(c), factor, [&](int i) { return w.at(rows, members[i], c.head); });
      });

  // Several clusters may have chosen one key, so a team owns every n-th key, and goes through the clusters in order.
  const int teams = Steps::on_gpu ? 64 : 1;
  steps.each(
      Meeting::wholes(w) * teams, WEFT_STEP(int64_t index) {
        const Meeting m = Meeting::whole(w, index / teams);
        const int own = index % teams, left = w.top_count(m.keys) - first;
        for (int number = 0; own < m.keys.size() && number < m.clusters(); ++number) {
          const Cluster c = w.cluster(m.first.sequence, m.first.head, number);
          const auto is_own = [&](int i) { return w.top_of(c)[first + i] % teams == own; };
          team::for_each_where(left < w.top_at_once ? left : w.top_at_once, is_own, [&](int i) {
            const float* sums = w.of_top + (c.index * w.top_at_once + i) * 2 * size;
            float *key = w.at_top(w.of_keys, c, first + i), *value = w.at_top(w.of_values, c, first + i);
            team::share(size, [&](int j) { key[j] += sums[j], value[j] += sums[size + j]; });
          });
        }
      });
}

template <class Steps>
void find_gradients(const Steps& steps, const GradientWork& w) {
  find_weights(steps, w);
  sum_members(steps, w, w.of_out, w.of_rests, false);
  find_own_slopes(steps, w);
  find_slopes(steps, w);
  drop_weights(steps, w);

  gather_rows(steps, w, w.slopes, w.key_rows, w.of_centroids);
  steps.each(
      w.vectors(), WEFT_STEP(int64_t vector) {
        const Cluster c = w.cluster_of(vector);
        float *query = w.at(w.of_queries, vector), *key = w.at(w.of_keys, vector), *value = w.at(w.of_values, vector);
        team::share(w.heads.size, [&](int i) {
          query[i] = c.exists ? w.of_centroids[c.index * w.heads.size + i] / w.size(c) : 0;
          if (!c.exists) key[i] = value[i] = 0;
        });
        team::add_weighted(
            query, w.heads.size, w.top_count(c.span), [&](int i) { return w.own_slopes[vector * w.top_k + i]; },
            [&](int i) { return w.at_top(w.key_rows, c, i); });
      });
  spread_vectors(steps, w, w.slopes, w.centroids, w.of_keys);
  spread_vectors(steps, w, w.weights, w.of_rests, w.of_values);
  for (int first = 0; first < w.top_k; first += w.top_at_once) add_to_top(steps, w, first);
}

}  // namespace weft::clustered
