// The maths of each activation, written once for a float on the GPU and a vector register on the CPU.
#pragma once

#include <type_traits>

#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/rows.h"

namespace weft {

/// `Math` has `abs`, `exp2`, `reciprocal` and `tanh` for `V`. A NaN stays a NaN.
template <Activation Kind, class Math, class V>
WEFT_HOST_DEVICE V activation_of(const V& x) {
  constexpr float log2_e = 1.44269504f;
  if constexpr (Kind == Activation::relu) {
    return 0.5f * x + 0.5f * Math::abs(x);
  } else if constexpr (Kind == Activation::gelu) {
    // x Phi(x) is max(x, 0) - |x| Phi(-|x|). A quintic for log2 Phi(-|x|) keeps that within 6e-7, at a fraction of
    // the cost of erf.
    const V a = Math::abs(x);
    const V high = (-0.000487649916f * a + 0.00719453535f) * a - 0.0521320581f;
    const V tail = ((high * a - 0.459619634f) * a - 1.15098247f) * a - 1.00000507f;
    return 0.5f * x + a * (0.5f - Math::exp2(tail));
  } else if constexpr (Kind == Activation::gelu_tanh) {
    return x * activation_of<Activation::sigmoid, Math, V>(x * (1.59576912f + 0.0713548163f * x * x));
  } else if constexpr (Kind == Activation::quick_gelu) {
    return x * activation_of<Activation::sigmoid, Math, V>(1.702f * x);
  } else if constexpr (Kind == Activation::silu) {
    return x * activation_of<Activation::sigmoid, Math, V>(x);
  } else if constexpr (Kind == Activation::sigmoid) {
    return Math::reciprocal(1.0f + Math::exp2(-log2_e * x));
  } else if constexpr (Kind == Activation::tanh) {
    return Math::tanh(x);
  } else {
    return x;
  }
}

/// Applies one activation to each of `values`. The choice is made once, outside the loop.
template <class Math, class V, int Count>
WEFT_HOST_DEVICE inline void activate_all(Activation kind, V (&values)[Count]) {
  const auto apply = [&]<Activation Kind>(std::integral_constant<Activation, Kind>) {
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
    for (int i = 0; i < Count; ++i) values[i] = activation_of<Kind, Math, V>(values[i]);
  };
  switch (kind) {
    case Activation::none: return;
    case Activation::relu: return apply(std::integral_constant<Activation, Activation::relu>());
    case Activation::gelu: return apply(std::integral_constant<Activation, Activation::gelu>());
    case Activation::gelu_tanh: return apply(std::integral_constant<Activation, Activation::gelu_tanh>());
    case Activation::quick_gelu: return apply(std::integral_constant<Activation, Activation::quick_gelu>());
    case Activation::silu: return apply(std::integral_constant<Activation, Activation::silu>());
    case Activation::tanh: return apply(std::integral_constant<Activation, Activation::tanh>());
    case Activation::sigmoid: return apply(std::integral_constant<Activation, Activation::sigmoid>());
  }
}

#ifdef __CUDACC__
/// The GPU's special-function unit, which is good to about 2e-7.
struct DeviceMath {
  __device__ static float abs(float x) { return fabsf(x); }
  __device__ static float reciprocal(float x) { return __fdividef(1, x); }
  __device__ static float tanh(float x) { return tanhf(x); }
  __device__ static float exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
};
#endif

}  // namespace weft
