// A softmax over keys that come a tile at a time.
#pragma once

#include "weft/ops/attention/tiles.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/softmax/peak.h"

namespace weft::cuda::tiled {

/// The softmaxes of a lane's two rows, over the scores seen so far. Its masses are of this lane's columns only.
struct RunningSoftmax {
  float gain;  ///< From a score to the logarithm of a weight, in base 2.
  float peak[2] = {lowest_peak, lowest_peak}, mass[2] = {};
  /// By which the latest keys have shrunk the weights of the earlier ones, if they `moved` a peak.
  float decay[2] = {};
  bool moved = false;

  /// Turns the first `count` columns into weights.
  __device__ void weigh(Scores& scores, int count) {
    float highest[2] = {peak[0], peak[1]};
    raise(highest, scores, count);
    follow(highest);
    exponentiate(scores, count);
  }

  // Its parts, for several tiles under one peak.

  __device__ static void raise(float (&highest)[2], Scores& scores, int count) {
    for_each(scores, count, [&](float score, int r) { highest[r] = fmaxf(highest[r], score); });
  }

  __device__ void follow(float (&highest)[2]) {
    // A peak may lag behind the scores by a little, which spares most tiles the rescaling.
    constexpr float most_lag = 6;
    moved = __any_sync(all_lanes, fmaxf(highest[0] - peak[0], highest[1] - peak[1]) * gain > most_lag);
    if (!moved) return;
    WEFT_UNROLL
    for (int r = 0; r < 2; ++r) {
      highest[r] = warp_reduce(highest[r], Max(), 4);
      decay[r] = DeviceMath::exp2((peak[r] - highest[r]) * gain);
      peak[r] = highest[r], mass[r] *= decay[r];
    }
  }

  __device__ void exponentiate(Scores& scores, int count) {
    const float offset[2] = {peak[0] * gain, peak[1] * gain};
    for_each(scores, count,
             [&](float& score, int r) { mass[r] += score = DeviceMath::exp2(score * gain - offset[r]); });
  }

  template <int Groups>
  __device__ void rescale(float (&out)[Groups][4]) const {
    if (!moved) return;
    WEFT_UNROLL
    for (int i = 0; i < 4 * Groups; ++i) out[i / 4][i % 4] *= decay[i % 4 / 2];
  }

  /// Calls `body(score, r)`, where r says in which of the lane's rows it is.
  template <class Body>
  __device__ static void for_each(Scores& scores, int count, const Body& body) {
    for_fragments(count, [&](int k) {
      WEFT_UNROLL
      for (int i = 0; i < 8; ++i) body(scores[2 * k + i / 4][i % 4], i % 4 / 2);
    });
  }
};

}  // namespace weft::cuda::tiled
