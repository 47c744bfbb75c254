// For kernels in which the threads along x own one row, and hold it in registers, so it is read once and written once.
// What a very wide row has beyond that is read again in each pass.
#pragma once

#include "weft/ops/cuda/optional_packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/norm/op.h"

namespace weft::cuda {

constexpr int held_packs = 4, most_threads = 512, warps_per_block = 4;

/// Two sums along `threadIdx.x`, with a single wait. A kernel may call it once.
__device__ inline float2 block_sums(float2 terms) {
  __shared__ float2 of_warps[most_threads / warp_size];
  float2 sums{warp_reduce(terms.x, Sum()), warp_reduce(terms.y, Sum())};
  if (blockDim.x == warp_size) return sums;
  if (threadIdx.x % warp_size == 0) of_warps[threadIdx.x / warp_size] = sums;
  __syncthreads();
  sums = of_warps[0];
  for (int warp = 1; warp < blockDim.x / warp_size; ++warp) sums.x += of_warps[warp].x, sums.y += of_warps[warp].y;
  return sums;
}

/// This thread's part of a row. `read(column)` loads what the row has there. With one pack held, it has no more.
template <class P, class Read, int Held = held_packs>
class HeldRow {
 public:
  __device__ HeldRow(int width, Read read) : width_(width), read_(read) {
    // Behind an `if`, each load would be waited for before the next starts.
    WEFT_UNROLL
    for (int h = 0; h < Held; ++h) held_[h] = read(column(h) < width ? column(h) : 0);
  }

  template <class Body>
  __device__ void for_each(const Body& body) const {
    WEFT_UNROLL
    for (int h = 0; h < Held; ++h)
      if (column(h) < width_) body(column(h), held_[h]);
#pragma unroll 1
    for (int h = Held; Held > 1 && column(h) < width_; ++h) body(column(h), read_(column(h)));
  }

  /// The sum over the whole row of `term(item, i)`, for each element i of each item.
  template <class Term>
  __device__ float sum(const Term& term) const {
    float total = 0;
    for_each([&](int, const auto& item) {
      WEFT_UNROLL
      for (int i = 0; i < P::size; ++i) total += term(item, i);
    });
    return block_reduce(total, Sum());
  }

  __device__ RowStatistics statistics(NormFormula formula) const {
    const float share = formula.centres() ? 1.f / width_ : 0;
    if constexpr (sizeof(typename P::Element) == sizeof(float)) {
      const float mean = share * sum([](const P& x, int i) { return x[i]; });
      return {mean, formula.gain(sum([&](const P& x, int i) { return (x[i] - mean) * (x[i] - mean); }), width_)};
    } else {
      // One pass loses less to cancellation than 16 bits already have to rounding.
      float2 moments{};
      for_each([&](int, const P& x) {
        WEFT_UNROLL
        for (int i = 0; i < P::size; ++i) moments.x += x[i], moments.y += x[i] * x[i];
      });
      moments = block_sums(moments);
      const float mean = share * moments.x;
      return {mean, formula.gain(fmaxf(moments.y - mean * moments.x, 0), width_)};
    }
  }

  /// The row whose items are `change(column, item)`.
  template <class Change>
  __device__ auto map(Change change) const {
    const auto read = [read = read_, change](int column) { return change(column, read(column)); };
    HeldRow<P, decltype(read), Held> changed(read, width_);
    WEFT_UNROLL
    for (int h = 0; h < Held; ++h)
      if (column(h) < width_) changed.held_[h] = change(column(h), held_[h]);
    return changed;
  }

 private:
  template <class, class, int>
  friend class HeldRow;

  /// Holds nothing yet.
  __device__ HeldRow(Read read, int width) : width_(width), read_(read) {}

  __device__ static int column(int h) { return (h * blockDim.x + threadIdx.x) * P::size; }

  int width_;
  Read read_;
  std::invoke_result_t<Read, int> held_[Held];
};

template <class P, class T>
__device__ P load_or(const Rows<T>& rows, int64_t row, int column, float absent) {
  return load_if(bool(rows), rows[row] + column, P::of([&](int) { return absent; }));
}

template <class P>
__device__ P normalize_pack(const P& x, RowStatistics of_row, const P& scale, const P& shift) {
  return P::of([&](int i) { return (x[i] - of_row.mean) * of_row.gain * scale[i] + shift[i]; });
}

/// Few rows are bound by latency, so each thread takes one pack. Many are bound by memory, so each takes all it can.
inline Grid grid_for(int64_t rows, int64_t packs, const Context& context) {
  const bool few = rows <= context.gpu().processors * std::clamp<int64_t>(1024 / std::max<int64_t>(packs, 1), 4, 12);
  const int threads = std::min<int64_t>(round_up(ceil_div(packs, few ? 1 : held_packs), warp_size), most_threads);
  const int rows_per_block = threads == warp_size ? warps_per_block : 1;
  return {ceil_div(rows, rows_per_block), {threads, rows_per_block}};
}

}  // namespace weft::cuda
