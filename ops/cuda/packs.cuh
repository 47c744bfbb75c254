// Adjacent elements that a thread moves with one instruction, and computes with in float32.
#pragma once

#include "weft/graph/kernel.h"
#include "weft/ops/rows.h"
#include "weft/runtime/launch.cuh"

namespace weft::cuda {

constexpr int pack_bytes = 16;

template <class T, int Size>
struct alignas(sizeof(T) * Size) Pack {
  using Element = T;
  static constexpr int size = Size;

  T elements[Size];

  __device__ static Pack load(const T* from) {
    if constexpr (sizeof(Pack) == pack_bytes) {
      Pack pack;
      *reinterpret_cast<uint4*>(&pack) = *reinterpret_cast<const uint4*>(from);
      return pack;
    } else {
      return *reinterpret_cast<const Pack*>(from);
    }
  }

  __device__ void store(T* to) const {
    if constexpr (sizeof(Pack) == pack_bytes) {
      *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(this);
    } else {
      *reinterpret_cast<Pack*>(to) = *this;
    }
  }

  /// Element i is `value(i)`, rounded.
  template <class Value>
  __device__ static Pack of(const Value& value) {
    Pack pack;
    WEFT_UNROLL
    for (int i = 0; i < Size; ++i) pack.elements[i] = static_cast<T>(value(i));
    return pack;
  }

  __device__ float operator[](int i) const { return static_cast<float>(elements[i]); }
};

/// Whether each row of `view` starts at a multiple of 16 bytes. An absent operand's do.
inline bool rows_aligned(const TensorView& view) {
  const size_t stride_bytes = view.row_stride().value_or(1) * size_of(view.dtype);
  return !view.data || (reinterpret_cast<uintptr_t>(view.data) | stride_bytes) % pack_bytes == 0;
}

/// Whether all of `views` can be moved in whole packs, in runs of `run` elements.
template <class... Views>
bool fits_packs(int64_t run, const Views&... views) {
  return ((!views.data || (rows_aligned(views) && run * size_of(views.dtype) % pack_bytes == 0)) && ...);
}

/// Calls `visitor(P{})` with a Pack of `dtype`: of 16 bytes if `wide`, or else of one element.
template <class Visitor>
void visit_pack(DType dtype, bool wide, const Visitor& visitor) {
  visit_float(dtype, [&]<class T>(T) {
    if (wide) return visitor(Pack<T, pack_bytes / sizeof(T)>{});
    visitor(Pack<T, 1>{});
  });
}

/// Asks for a line to be brought into L2. It is safe before `await_inputs` for any address.
__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

}  // namespace weft::cuda
