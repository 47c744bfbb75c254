// The end of a product in Weft's own kernels, whose threads each finish pairs of neighbouring columns.
#pragma once

#include "weft/ops/cuda/transfers.cuh"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/matmul/tuned.h"

namespace weft::cuda {

constexpr int pack_size = pack_bytes / 2;

__device__ inline float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ inline float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

/// Writes the first `count` of two neighbours. A count below 1 writes none.
template <class U>
__device__ void store_some(U* to, float first, float second, int count) {
  store_pair<U>(reinterpret_cast<std::byte*>(to), first, second, count >= 2);
  if (count == 1) *to = U(first);
}

/// The bias and the result both have the type `T`, or are both widened to float32.
template <class T>
struct Epilogue {
  Epilogue(const Operands& operands, Activation activation)
      : activation(activation),
        rows(operands.outputs[0].rows()),
        width(operands.outputs[0].width()),
        widened(operands.outputs[0].dtype == f32),
        bias(operands.inputs[Matmul::bias].data),
        residual(operands.inputs[Matmul::residual]),
        out(static_cast<std::byte*>(operands.outputs[0].data)),
        out_row_bytes(operands.outputs[0].row_stride().value() * size_of(operands.outputs[0].dtype)) {}

  __device__ float2 biases(int first, int second) const {
    const auto load = [&]<class U>(const U* from) { return float2{from[first], from[second]}; };
    return !bias ? float2{} : widened ? load(static_cast<const float*>(bias)) : load(static_cast<const T*>(bias));
  }

  __device__ std::byte* address(int row, int column) const {
    return out + int64_t{row} * out_row_bytes + int64_t{column} * (widened ? sizeof(float) : sizeof(T));
  }

  Activation activation;
  int rows, width;
  bool widened;
  const void* bias;
  Rows<T> residual;
  std::byte* out;
  int out_row_bytes;
};

/// Whether all that a product reads but `x` and the residual may be loaded before the kernel waits.
inline bool parameters_settled(const Operands& operands) {
  for (int input = 0; input < std::ssize(operands.inputs); ++input)
    if (input != Matmul::x && input != Matmul::residual && !operands.settled[input]) return false;
  return true;
}

/// Calls `visitor(T{})` with the device's type for f16 or bf16.
template <class Visitor>
decltype(auto) visit_half(DType dtype, const Visitor& visitor) {
  return dtype == f16 ? visitor(__half{}) : visitor(__nv_bfloat16{});
}

}  // namespace weft::cuda
