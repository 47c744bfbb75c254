// What a team does with whole vectors of floats.
#pragma once

#include "weft/ops/portable/team.h"

namespace weft::team {

namespace on_cpu {

constexpr int rows_per_call = 32;

void softmax(float* scores, int count);
void dots(const float* vector, int width, const void* const* rows, int count, float* products);
void add_weighted(float* to, int width, const float* weights, const void* const* rows, int count);

}  // namespace on_cpu

WEFT_HOST_DEVICE inline float dot(const float* left, const float* right, int width) {
  return sum(width, [&](int i) { return left[i] * right[i]; });
}

/// Turns scores into their softmax.
WEFT_HOST_DEVICE inline void softmax(float* scores, int count) {
#ifdef __CUDA_ARCH__
  sync();
  const float highest = peak(count, [&](int i) { return scores[i]; });
  const float mass = sum(count, [&](int i) { return scores[i] = expf(scores[i] - highest); });
  share(count, [&](int i) { scores[i] /= mass; });
  sync();
#else
  on_cpu::softmax(scores, count);
#endif
}

/// `products[i]` becomes the product of `vector` with `row(i)`, for each i below `count`, as `share` shares them.
template <class Row>
WEFT_HOST_DEVICE void dots(const float* vector, int width, int count, const Row& row, float* products) {
#ifdef __CUDA_ARCH__
  for (int i = 0; i < count; ++i)
    if (const float product = dot(vector, row(i), width); i % size == rank()) products[i] = product;
#else
  const void* rows[on_cpu::rows_per_call];
  for (int first = 0, i = 0; first < count; first += i) {
    for (i = 0; i < on_cpu::rows_per_call && first + i < count; ++i) rows[i] = row(first + i);
    on_cpu::dots(vector, width, rows, i, products + first);
  }
#endif
}

/// Adds `weight(i)` times `row(i)` to the `width` elements at `to`, for each i below `count`. On the GPU, the rows may
/// be of any type.
template <class Weight, class Row>
WEFT_HOST_DEVICE void add_weighted(float* to, int width, int count, const Weight& weight, const Row& row) {
#ifdef __CUDA_ARCH__
  share(width, [&](int column) {
    float total = to[column];
#pragma unroll 8
    for (int i = 0; i < count; ++i) total += weight(i) * static_cast<float>(row(i)[column]);
    to[column] = total;
  });
#else
  const void* rows[on_cpu::rows_per_call];
  float weights[on_cpu::rows_per_call];
  for (int first = 0, i = 0; first < count; first += i) {
    for (i = 0; i < on_cpu::rows_per_call && first + i < count; ++i)
      rows[i] = row(first + i), weights[i] = weight(first + i);
    on_cpu::add_weighted(to, width, weights, rows, i);
  }
#endif
}

}  // namespace weft::team
