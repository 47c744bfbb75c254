// One warp's share of a product of a few rows: a part of the depth, with both factors straight from memory in
// registers.
//
// Lane l loads pack l % 4 of every 32 columns, for the features and the rows l / 4. That is not the order in which the
// tensor cores number the depth, but it is the same order in both factors. A pack of int8 weights covers two steps, so
// with those a lane has 16 adjacent columns of every 64.
#pragma once

#include "weft/ops/matmul/folded_norm.cuh"
#include "weft/ops/matmul/folded_rotary.cuh"
#include "weft/ops/quantize/codes.cuh"

namespace weft::cuda::few_rows {

constexpr int step_depth = 4 * pack_size;

/// Each of `Warps` holds `Steps` times 32 columns of `Slabs` times 16 features, and of `Groups` times 8 rows.
template <int Warps, int Steps, int Slabs, int Groups, bool Coded = false, bool Turns = false>
struct Tiling {
  static_assert(!Coded || Steps % 2 == 0);
  static constexpr bool coded = Coded;  ///< The weights are int8.
  static constexpr bool turns = Turns;  ///< There is a rotary embedding.
  using Turning = Tiling<Warps, Steps, Slabs, Groups, Coded, true>;
  static constexpr int warps = Warps, steps = Steps, slabs = Slabs, groups = Groups;
  static constexpr int threads = Warps * warp_size, depth = Warps * Steps * step_depth, rows = 8 * Groups;
  /// A pair is two neighbouring features, a gate and the feature that it multiplies, or two that turn together.
  static constexpr int pairs = 8 * Slabs;
  static constexpr int packs = Steps * (2 * Slabs + Groups);  ///< In a thread's registers.
  /// The blocks that fit on a processor: 16 warps' worth, if the packs leave room in 128 registers.
  static constexpr int resident = packs <= (Groups == 1 ? 24 : 20) ? 16 / Warps : 1;
  /// Only a tight fit is forced. Given a limit, the assembler uses all of it, and leaves the next kernel less room.
  static constexpr int forced_resident = packs >= 20 && resident > 1 ? resident : 0;

  /// A warp's part of each sum.
  struct Part {
    float2 products[rows][pairs + 2];  // Padded against bank conflicts.
    float4 constants[pairs];           // 1 W'^T and shift W^T of a pair's first feature, then of its second.
    float2 moments[rows];              // The sum of a row, and that of its squares.
  };
};

template <class T>
struct Arguments {
  Rows<T> x, weight;
  Epilogue<T> epilogue;
  FoldedNorm<T> norm;
  FoldedRotary rotary;
  int depth, tiles;
  bool gated, settled;
  CodedRows codes;          ///< In place of `weight`, if the tiling is coded.
  unsigned loading_cycles;  ///< Over which a held tile's loads are spread.

  /// The row of the weight for one side of a pair. Past the edge, any will do.
  template <bool Turns>
  __device__ int feature(int pair, int side) const {
    if (Turns && pair < rotary.count) return rotary.feature(pair, side);
    return gated ? min(pair, epilogue.width - 1) + side * epilogue.width : min(2 * pair + side, epilogue.width - 1);
  }
};

/// Its functions take the column at which a chunk of the depth starts.
template <class T, class Shape, bool Normed>
class Warp {
 public:
  /// Some of a chunk's steps, known at compile time.
  struct Range {
    int first = 0, end = Shape::steps;

    __device__ bool has(int step) const { return first <= step && step < end; }
  };

  __device__ explicit Warp(const Arguments<T>& a) : a_(a) {
    WEFT_UNROLL
    for (int group = 0; group < Shape::groups; ++group) {
      const int row = min(blockIdx.y * Shape::rows + group * 8 + quad_, a.epilogue.rows - 1);
      rows_[group] = computed_now(a.x[row] + column_);
    }
  }

  /// Spread over some `cycles`, the loads do not queue ahead of those for which the running kernel waits.
  __device__ void load_weights(int tile, int start, unsigned cycles = 0) {
    const unsigned began = cycles ? clock() : 0;
    const auto await_turn = [&](int load) {
      constexpr int loads = 2 * Shape::slabs * Shape::steps * Shape::warps;
      const unsigned due = cycles * (load * Shape::warps + threadIdx.x / warp_size) / loads;
      while (cycles && unsigned(clock()) - began < due) continue;
    };
    // Loaded any later, the scales would queue behind other warps' codes.
    if constexpr (Normed && Shape::coded)
      load_steps(scales_, a_.norm.scale.data + start + column_, start, bool(a_.norm.scale));
    WEFT_UNROLL
    for (int i = 0; i < 2 * Shape::slabs; ++i) {
      const int feature = a_.template feature<Shape::turns>(tile * Shape::pairs + i / 2 * 8 + quad_, i % 2);
      const auto load_from = [&](const auto* row) {
        WEFT_UNROLL
        for (int step = 0; step < Shape::steps; step += steps_per_load) {
          await_turn(i * Shape::steps + step);
          weights_[i / 2][step][i % 2] = stream_pack(row + start + column_ + offset(step), within(start, step));
        }
      };
      Shape::coded ? load_from(a_.codes[feature]) : load_from(a_.weight[feature]);
    }
  }

  /// Turns loaded codes into 16-bit integers, exactly. Their scales are left for the sums.
  __device__ void widen_codes(Range steps = {}) {
    WEFT_UNROLL
    for (int i = 0; Shape::coded && i < Shape::slabs * Shape::steps; ++i) {
      const int slab = i / Shape::steps, step = i % Shape::steps / 2 * 2, side = i % 2;
      if (!steps.has(step)) continue;
      const uint4 codes = weights_[slab][step][side];
      weights_[slab][step][side] = int8::widen<T>(codes.x, codes.y);
      weights_[slab][step + 1][side] = int8::widen<T>(codes.z, codes.w);
    }
  }

  __device__ void load_rows(int start) {
    WEFT_UNROLL
    for (int group = 0; group < Shape::groups; ++group) load_steps(x_[group], rows_[group] + start, start, true);
  }

  /// Turns W into W', and gathers 1 W'^T in column 0 of the constants and shift W^T in column 1.
  __device__ void fold_norm(int start, Range steps = {}) {
    if (a_.norm.shift) {
      uint4 packs[Shape::steps];
      load_steps(packs, a_.norm.shift.data + start + column_, start, quad_ == 1, steps);
      for_each_weight(steps, [&](int slab, int step, uint4& upper, uint4& lower) {
        constants_[slab].add(upper, lower, packs[step]);
      });
    }
    if (a_.norm.scale) {
      if constexpr (!Shape::coded) load_steps(scales_, a_.norm.scale.data + start + column_, start, true);
      const auto scale = [](uint4& w, uint4 by) {
        w = {multiply_pairs<T>(w.x, by.x), multiply_pairs<T>(w.y, by.y), multiply_pairs<T>(w.z, by.z),
             multiply_pairs<T>(w.w, by.w)};
      };
      for_each_weight(steps, [&](int, int step, uint4& upper, uint4& lower) {
        scale(upper, scales_[step]), scale(lower, scales_[step]);
      });
    }
    if (a_.norm.centres) {
      const uint4 right = quad_ == 0 ? ones<T>() : uint4{};
      for_each_weight(steps,
                      [&](int slab, int, uint4& upper, uint4& lower) { constants_[slab].add(upper, lower, right); });
    }
  }

  __device__ void multiply(Range steps = {}) {
    for_each_weight(steps, [&](int slab, int step, uint4& upper, uint4& lower) {
      WEFT_UNROLL
      for (int group = 0; group < Shape::groups; ++group) {
        const uint4 x = x_[group][step];
        products_[slab][group].add(upper, lower, x);
        if (Normed && slab == 0) moments_[group].add(x);
      }
    });
  }

  /// All three, a pack of codes at a time, so that only the codes fill the registers.
  __device__ void widen_fold_and_multiply(int start) {
    WEFT_UNROLL
    for (int step = 0; step < Shape::steps; step += steps_per_load) {
      const Range steps{step, step + steps_per_load};
      widen_codes(steps);
      if constexpr (Normed) fold_norm(start, steps);
      multiply(steps);
    }
  }

  __device__ void hand_in_constants(typename Shape::Part* parts) {
    auto& part = parts[threadIdx.x / warp_size];
    WEFT_UNROLL
    for (int slab = 0; slab < Shape::slabs; ++slab)
      if (const float4 sums = constants_[slab].take(); member_ == 0) part.constants[slab * 8 + quad_] = sums;
  }

  __device__ void hand_in(typename Shape::Part* parts) {
    auto& part = parts[threadIdx.x / warp_size];
    WEFT_UNROLL
    for (int group = 0; group < Shape::groups; ++group) {
      WEFT_UNROLL
      for (int slab = 0; slab < Shape::slabs; ++slab) {
        const float4 sums = products_[slab][group].take();
        part.products[group * 8 + 2 * member_][slab * 8 + quad_] = {sums.x, sums.z};
        part.products[group * 8 + 2 * member_ + 1][slab * 8 + quad_] = {sums.y, sums.w};
      }
      const float2 moments = moments_[group].take();
      if (Normed && Moments<T, chains>::lane_has_them()) part.moments[group * 8 + quad_] = moments;
    }
  }

 private:
  static constexpr int chains = Shape::slabs * Shape::groups == 1 ? 2 : 1;
  static constexpr int steps_per_load = Shape::coded ? 2 : 1;

  /// Of a step's pack from the lane's first, in columns.
  __device__ static int offset(int step) {
    return (step - step % steps_per_load) * step_depth + step % steps_per_load * pack_size;
  }

  __device__ bool within(int start, int step) const { return offset(step) < a_.depth - start - column_; }

  __device__ void load_steps(uint4 (&packs)[Shape::steps], const T* from, int start, bool wanted,
                             Range steps = {}) const {
    WEFT_UNROLL
    for (int step = 0; step < Shape::steps; ++step)
      if (steps.has(step)) packs[step] = load_pack(from + offset(step), wanted & within(start, step));
  }

  template <class Body>
  __device__ void for_each_weight(Range steps, const Body& body) {
    WEFT_UNROLL
    for (int i = 0; i < Shape::steps * Shape::slabs; ++i) {
      const int slab = i % Shape::slabs, step = i / Shape::slabs;
      if (steps.has(step)) body(slab, step, weights_[slab][step][0], weights_[slab][step][1]);
    }
  }

  const Arguments<T>& a_;
  const int quad_ = threadIdx.x % warp_size / 4, member_ = threadIdx.x % 4;
  // In a chunk.
  const int column_ = threadIdx.x / warp_size * Shape::steps * step_depth + member_ * steps_per_load * pack_size;
  const T* rows_[Shape::groups];
  uint4 weights_[Shape::slabs][Shape::steps][2], x_[Shape::groups][Shape::steps], scales_[Shape::steps];
  Sums<T, chains> products_[Shape::slabs][Shape::groups];
  Moments<T, chains> moments_[Shape::groups];
  Sums<T, 1> constants_[Shape::slabs];
};

}  // namespace weft::cuda::few_rows
