// A matrix as kernels see it, on the host and on the device.
#pragma once

#include "weft/runtime/tensor_view.h"

#ifdef __CUDACC__
#define WEFT_HOST_DEVICE __host__ __device__
#else
#define WEFT_HOST_DEVICE
#endif

#ifdef __CUDA_ARCH__
#define WEFT_UNROLL _Pragma("unroll")
#else
#define WEFT_UNROLL
#endif

namespace weft {

template <class T>
struct Rows {
  T* data = nullptr;  ///< Null for an absent operand.
  int64_t stride = 0;

  Rows() = default;
  /// `view` must have one of the row layouts.
  Rows(const TensorView& view) : data(static_cast<T*>(view.data)), stride(view.row_stride().value_or(0)) {}

  WEFT_HOST_DEVICE explicit operator bool() const { return data != nullptr; }
  WEFT_HOST_DEVICE T* operator[](int64_t row) const { return data + row * stride; }
};

}  // namespace weft
