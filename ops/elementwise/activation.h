// The maths of each activation, written once for a float on the GPU and a vector register on the CPU.
#pragma once

#include <type_traits>

#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/rows.h"

namespace weft {

// `Math` has `abs`, `exp2`, `reciprocal`, `tanh` and `step` (1 above zero, else 0) for `V`.

inline constexpr float log2_e = 1.44269504f;
// The tanh form of GELU is x sigmoid(x (linear + cubic x^2)).
inline constexpr float gelu_linear = 1.59576912f, gelu_cubic = 0.0713548163f, quick_gelu_gain = 1.702f;

/// Phi(-a) for a >= 0, from a quintic for its logarithm. It keeps GELU within 6e-7, at a fraction of the cost of erf.
template <class Math, class V>
WEFT_HOST_DEVICE V normal_tail(const V& a) {
  const V high = (-0.000487649916f * a + 0.00719453535f) * a - 0.0521320581f;
  return Math::exp2(((high * a - 0.459619634f) * a - 1.15098247f) * a - 1.00000507f);
}

/// A NaN stays a NaN.
template <Activation Kind, class Math, class V>
WEFT_HOST_DEVICE V activation_of(const V& x) {
  if constexpr (Kind == Activation::relu) {
    return 0.5f * x + 0.5f * Math::abs(x);
  } else if constexpr (Kind == Activation::gelu) {
    const V a = Math::abs(x);
    return 0.5f * x + a * (0.5f - normal_tail<Math>(a));
  } else if constexpr (Kind == Activation::gelu_tanh) {
    return x * activation_of<Activation::sigmoid, Math, V>(x * (gelu_linear + gelu_cubic * x * x));
  } else if constexpr (Kind == Activation::quick_gelu) {
    return x * activation_of<Activation::sigmoid, Math, V>(quick_gelu_gain * x);
  } else if constexpr (Kind == Activation::silu) {
    return x * activation_of<Activation::sigmoid, Math, V>(x);
  } else if constexpr (Kind == Activation::sigmoid) {
    return Math::reciprocal(1.0f + Math::exp2(-log2_e * x));
  } else if constexpr (Kind == Activation::tanh) {
    return Math::tanh(x);
  } else if constexpr (Kind == Activation::elu) {
    const V positive = activation_of<Activation::relu, Math, V>(x);
    return positive + (Math::exp2(log2_e * (x - positive)) - 1.0f);
  } else {
    return x;
  }
}

template <Activation Kind, class Math, class V>
WEFT_HOST_DEVICE V slope_of(const V& x) {
  // Of x sigmoid(z), given z and x z'.
  const auto gated = [](const V& z, const V& x_times_slope) -> V {
    const V gate = activation_of<Activation::sigmoid, Math, V>(z);
    return gate + gate * (1.0f - gate) * x_times_slope;
  };
  if constexpr (Kind == Activation::relu) {
    return Math::step(x);
  } else if constexpr (Kind == Activation::gelu) {
    constexpr float peak_density = 0.398942280f;
    const V tail = normal_tail<Math, V>(Math::abs(x));
    return tail + Math::step(x) * (1.0f - 2.0f * tail) + peak_density * x * Math::exp2(-0.5f * log2_e * x * x);
  } else if constexpr (Kind == Activation::gelu_tanh) {
    return gated(x * (gelu_linear + gelu_cubic * x * x), x * (gelu_linear + 3 * gelu_cubic * x * x));
  } else if constexpr (Kind == Activation::quick_gelu) {
    return gated(quick_gelu_gain * x, quick_gelu_gain * x);
  } else if constexpr (Kind == Activation::silu) {
    return gated(x, x);
  } else if constexpr (Kind == Activation::elu) {
    return Math::exp2(log2_e * (x - activation_of<Activation::relu, Math, V>(x)));
  } else {
    const V y = activation_of<Kind, Math, V>(x);
    return Kind == Activation::tanh ? V(1.0f - y * y) : V(y * (1.0f - y));
  }
}

/// Applies one activation, or its `Slope`, to each of `values`. The choice is made once, outside the loop.
template <class Math, bool Slope = false, class V, int Count>
WEFT_HOST_DEVICE inline void activate_all(Activation kind, V (&values)[Count]) {
  const auto apply = [&]<Activation Kind>(std::integral_constant<Activation, Kind>) {
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
    for (int i = 0; i < Count; ++i)
      values[i] = Slope ? slope_of<Kind, Math, V>(values[i]) : activation_of<Kind, Math, V>(values[i]);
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
    case Activation::elu: return apply(std::integral_constant<Activation, Activation::elu>());
  }
}

#ifdef __CUDACC__
/// The GPU's special-function unit, which is good to about 2e-7.
struct DeviceMath {
  __device__ static float abs(float x) { return fabsf(x); }
  __device__ static float reciprocal(float x) { return __fdividef(1, x); }
  __device__ static float step(float x) { return x > 0; }
  __device__ static float tanh(float x) { return tanhf(x); }
  __device__ static float exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
};
#endif

}  // namespace weft
