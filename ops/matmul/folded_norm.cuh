// A norm of the rows, made part of the product that reads them. With W' = W * scale, that product is
//   gain * (x W'^T - mean * (1 W'^T)) + shift W^T.
// A kernel makes W' and the two constants while it waits for x, and the tensor cores sum the rows' moments as well.
// The scale goes into the weights, since x * scale could overflow f16.
#pragma once

#include "weft/ops/matmul/epilogue.cuh"

namespace weft::cuda {

template <class T>
__device__ uint4 ones() {
  constexpr uint32_t pair = std::is_same_v<T, __half> ? 0x3c003c00 : 0x3f803f80;
  return {pair, pair, pair, pair};
}

template <class T>
__device__ uint32_t multiply_pairs(uint32_t a, uint32_t b) {
  using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
  const Pair product = __hmul2(reinterpret_cast<const Pair&>(a), reinterpret_cast<const Pair&>(b));
  return reinterpret_cast<const uint32_t&>(product);
}

/// A warp's 16 x 8 sums. Two chains of them do not wait for each other.
template <class T, int Chains>
class Sums {
 public:
  /// Adds the 16 x 32 whose rows l / 4 and l / 4 + 8 are in lane l's `upper` and `lower`, times `right`.
  __device__ void add(uint4 upper, uint4 lower, uint4 right) {
    multiply_add<T>(chains_[0], {upper.x, lower.x, upper.y, lower.y}, right.x, right.y);
    multiply_add<T>(chains_[Chains - 1], {upper.z, lower.z, upper.w, lower.w}, right.z, right.w);
  }

  /// A lane's two columns of its upper row, then of its lower. They start anew.
  __device__ float4 take() {
    const auto total = [&](int i) { return Chains == 1 ? chains_[0][i] : chains_[0][i] + chains_[Chains - 1][i]; };
    const float4 totals{total(0), total(1), total(2), total(3)};
    *this = {};
    return totals;
  }

 private:
  float chains_[Chains][4] = {};
};

/// The sums of 8 rows and of their squares, where lane l has packs of row l / 4. They are on the diagonals of the rows
/// above ones, times the rows.
template <class T, int Chains>
class Moments {
 public:
  __device__ void add(uint4 x) { sums_.add(x, ones<T>(), x); }

  /// One of a row's four lanes does.
  __device__ static bool lane_has_them() { return threadIdx.x % 4 == threadIdx.x % warp_size / 8; }

  __device__ float2 take() {
    const float4 sums = sums_.take();
    return threadIdx.x / 4 % 2 ? float2{sums.w, sums.y} : float2{sums.z, sums.x};
  }

 private:
  Sums<T, Chains> sums_;
};

struct alignas(8) Statistics {
  float mean, gain;

  __device__ float correct(float product, float weight_sum) const { return gain * (product - mean * weight_sum); }
};

template <class T>
struct FoldedNorm {
  FoldedNorm(const Operands& operands, const std::optional<NormFormula>& formula) {
    if (!formula) return;
    scale = operands.inputs[FusedMatmul::scale], shift = operands.inputs[FusedMatmul::shift];
    if (operands.outputs.size() > 1) normalized = operands.outputs[1];
    eps = formula->eps, inverse_depth = 1.f / operands.inputs[Matmul::x].width(), centres = formula->centres();
  }

  __device__ uint4 load_scale(int column, bool wanted) const {
    return load_pack(scale.data + column, wanted & bool(scale), ones<T>());
  }
  __device__ uint4 load_shift(int column, bool wanted) const {
    return load_pack(shift.data + column, wanted & bool(shift));
  }

  __device__ Statistics statistics(float2 moments) const {
    const float mean = centres ? moments.x * inverse_depth : 0;
    return {mean, rsqrtf(fmaxf(moments.y * inverse_depth - mean * mean, 0) + eps)};
  }

  /// Writes one pack of the normalized rows.
  __device__ void write(int row, int column, uint4 x, Statistics of_row, uint4 scales, uint4 shifts) const {
    using P = Pack<T, pack_size>;
    const auto at = [](const uint4& pack, int i) { return reinterpret_cast<const P&>(pack)[i]; };
    P::of([&](int i) {
      return (at(x, i) - of_row.mean) * of_row.gain * at(scales, i) + at(shifts, i);
    }).store(normalized[row] + column);
  }

  Rows<T> scale, shift, normalized;
  float eps = 0, inverse_depth = 0;
  bool centres = false;
};

}  // namespace weft::cuda
