// The logarithm of a row's summed exponentials, by one block in one pass.
#pragma once

#include <cfloat>

#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/softmax/quad.h"

namespace weft::cuda {

/// The whole block calls it. Not finite if a value is NaN, or if the greatest is not finite.
__device__ inline float block_log_sum_exp(const float* values, int count) {
  constexpr int depth = 4;  // Loads in flight.
  const int threads = static_cast<int>(blockDim.x);
  float peak = -FLT_MAX, sum = 0;  // This thread's sum is a multiple of exp(peak).
  for (int first = static_cast<int>(threadIdx.x); 4 * first < count; first += depth * threads) {
    Quad quads[depth];
    WEFT_UNROLL
    for (int d = 0; d < depth; ++d) quads[d] = load_quad(values, count, first + d * threads);
    const float old_peak = peak;
    WEFT_UNROLL
    for (int i = 0; i < 4 * depth; ++i) peak = fmaxf(peak, quads[i / 4].values[i % 4]);
    sum *= __expf(old_peak - peak);
    WEFT_UNROLL
    for (int i = 0; i < 4 * depth; ++i) sum += __expf(quads[i / 4].values[i % 4] - peak);
  }
  const float top = block_reduce(peak, Max{}, -FLT_MAX);
  return top + logf(block_reduce(sum * __expf(peak - top), Sum{}));
}

}  // namespace weft::cuda
