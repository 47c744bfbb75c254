// A rotary embedding, made part of the product whose result it turns. A thread that finishes a pair of features takes
// the two that turn together, and works out their turn while it waits for the rows.
#pragma once

#include <numbers>

#include "weft/ops/matmul/fused.h"
#include "weft/ops/rotary/op.h"

namespace weft::cuda {

/// Its functions take the number of a pair in a whole row, which must be below `count`.
struct FoldedRotary {
  FoldedRotary(const Operands& operands, const std::optional<TurnedColumns>& turned) {
    if (!turned) return;
    pairs = {turned->options, operands.inputs[FusedMatmul::positions], operands.inputs[FusedMatmul::frequencies]};
    count = turned->width / 2, per_head = turned->options.head_size / 2;
  }

  __device__ int feature(int pair, int side) const {
    const int in_head = unsigned(pair) % per_head;
    return 2 * (pair - in_head) + pairs.column(in_head, side);
  }

  /// The hardware's sine is within 1e-6 for half a circle either way, and takes no registers from the weights.
  __device__ Turn turn(int row, int pair) const {
    constexpr double circle = 2 * std::numbers::pi;
    constexpr float coarse = circle, fine = circle - coarse;
    const int in_head = unsigned(pair) % per_head;
    if (in_head >= pairs.turning) return {};
    const float angle = pairs.angle(row, in_head), circles = rintf(angle * (1 / coarse));
    const float rest = fmaf(-circles, fine, fmaf(-circles, coarse, angle));
    return {pairs.options.amplitude * __cosf(rest), pairs.options.amplitude * __sinf(rest)};
  }

  Pairs pairs;
  int count = 0;
  unsigned per_head = 1;
};

}  // namespace weft::cuda
