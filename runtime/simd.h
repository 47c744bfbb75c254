// A vector register of floats, on Highway. Only the files named simd.cc include this. The build compiles each of them
// once for each width of vector, with WEFT_SIMD_BUILD set to that build's name.
#pragma once

#ifndef WEFT_SIMD_BUILD
#define WEFT_SIMD_BUILD portable
#endif

// Highway follows the compiler's flags, so its library is not needed. A struct cannot hold a vector of SVE.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_BROKEN_EMU128 0  // GCC 12.2's fault is in MulHigh, which no kernel calls.
#define HWY_IS_DEBUG_BUILD 0
#include <hwy/highway.h>

#include <cstring>
#include <type_traits>

#include "weft/runtime/dtype.h"

#if HWY_TARGET == HWY_EMU128
#include <Eigen/Core>
#endif

/// A loop that is unrolled, so that the arrays which it indexes can stay in registers.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_EACH(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); ++index)

namespace weft::simd {
inline namespace WEFT_SIMD_BUILD {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
inline constexpr Tag tag;
inline constexpr int lanes = hn::MaxLanes(tag);
inline constexpr int registers = HWY_ARCH_X86 && lanes < 16 ? 16 : 32;

/// It mixes with plain floats, so that the maths which is written for the GPU's floats takes it too.
struct Floats {
  hn::Vec<Tag> raw;

  Floats() = default;
  Floats(hn::Vec<Tag> raw) : raw(raw) {}
  Floats(float value) : raw(hn::Set(tag, value)) {}

  friend Floats operator+(Floats a, Floats b) { return hn::Add(a.raw, b.raw); }
  friend Floats operator-(Floats a, Floats b) { return hn::Sub(a.raw, b.raw); }
  friend Floats operator*(Floats a, Floats b) { return hn::Mul(a.raw, b.raw); }
  friend Floats operator/(Floats a, Floats b) { return hn::Div(a.raw, b.raw); }
  friend hn::Mask<Tag> operator<(Floats a, Floats b) { return hn::Lt(a.raw, b.raw); }
  void operator+=(Floats other) { *this = *this + other; }
};

inline Floats choose(hn::Mask<Tag> mask, Floats yes, Floats no) { return hn::IfThenElse(mask, yes.raw, no.raw); }
inline Floats multiply_add(Floats a, Floats b, Floats sum) { return hn::MulAdd(a.raw, b.raw, sum.raw); }
/// With a NaN it gives either.
inline Floats max(Floats a, Floats b) { return hn::Max(a.raw, b.raw); }
inline float sum_of_lanes(Floats x) { return hn::GetLane(hn::SumOfLanes(tag, x.raw)); }
inline float max_of_lanes(Floats x) { return hn::GetLane(hn::MaxOfLanes(tag, x.raw)); }

inline constexpr hn::Rebind<int32_t, Tag> words;
using Words = hn::Vec<hn::Rebind<int32_t, Tag>>;

/// Takes each word for two 16-bit integers, and gives their dot product.
inline Words dots_of_pairs(Words a, Words b) {
  const hn::Repartition<int16_t, Tag> pairs;
  Words rest = hn::Zero(words);
  const Words some =
      hn::ReorderWidenMulAccumulate(words, hn::BitCast(pairs, a), hn::BitCast(pairs, b), hn::Zero(words), rest);
  return hn::RearrangeToOddPlusEven(some, rest);
}

/// Calls `visitor(T{})` with the type in memory of a float `dtype`.
template <class Visitor>
void visit_float(DType dtype, const Visitor& visitor) {
  if (dtype == f16) return visitor(hwy::float16_t{});
  if (dtype == bf16) return visitor(hwy::bfloat16_t{});
  visitor(float{});
}

/// As many elements as `d` has lanes, from any address.
template <class D, class T>
hn::Vec<D> load_wide(D d, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  }
}

inline void store(Floats x, float* to) { hn::StoreU(x.raw, tag, to); }

/// It rounds to the nearest, where Highway 1.0 would cut bits off.
inline void store(Floats x, hwy::bfloat16_t* to) {
  const hn::Rebind<uint32_t, Tag> words;
  const hn::Rebind<uint16_t, Tag> halves;
  const auto bits = hn::BitCast(words, choose(hn::IsNaN(x.raw), __builtin_nanf(""), x).raw);
  const auto under_half = hn::Add(hn::Set(words, 0x7fff), hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)));
  const auto rounded = hn::ShiftRight<16>(hn::Add(bits, under_half));
  hn::StoreU(hn::TruncateTo(halves, rounded), halves, reinterpret_cast<uint16_t*>(to));
}

#if HWY_TARGET == HWY_EMU128
// Highway's emulation of float16 does not round, and has no infinity.
template <class D>
hn::Vec<D> load_wide(D d, const hwy::float16_t* from) {
  Eigen::half halves[lanes];
  std::memcpy(static_cast<void*>(halves), from, sizeof halves);
  const float wide[lanes] = {halves[0], halves[1], halves[2], halves[3]};
  return hn::LoadU(d, wide);
}

inline void store(Floats x, hwy::float16_t* to) {
  float wide[lanes];
  store(x, wide);
  const Eigen::Array<Eigen::half, lanes, 1> halves = Eigen::Array<float, lanes, 1>::Map(wide).cast<Eigen::half>();
  std::memcpy(to, halves.data(), sizeof halves);
}
#else
inline void store(Floats x, hwy::float16_t* to) {
  const hn::Rebind<hwy::float16_t, Tag> halves;
  hn::StoreU(hn::DemoteTo(halves, x.raw), halves, to);
}
#endif

template <class T>
Floats load(const T* from) {
  return load_wide(tag, from);
}

/// The place of a whole vector in the arrays that a loop walks.
struct Whole {
  int64_t index;

  template <class T>
  Floats load(const T* array) const {
    return simd::load(array + index);
  }
  template <class T>
  void store(Floats x, T* array) const {
    simd::store(x, array + index);
  }
  static Floats or_else(Floats x, float) { return x; }
};

/// The place of their last `count` elements. It touches nothing past them, and loads zeros there.
struct Rest {
  int64_t index, count;

  template <class T>
  Floats load(const T* array) const {
    if constexpr (std::is_same_v<T, float> && !HWY_MEM_OPS_MIGHT_FAULT) {
      return hn::MaskedLoad(hn::FirstN(tag, count), tag, array + index);
    } else {
      T padded[lanes] = {};
      std::memcpy(padded, array + index, count * sizeof(T));
      return simd::load(padded);
    }
  }
  template <class T>
  void store(Floats x, T* array) const {
    if constexpr (std::is_same_v<T, float> && !HWY_MEM_OPS_MIGHT_FAULT) {
      hn::BlendedStore(x.raw, hn::FirstN(tag, count), tag, array + index);
    } else {
      T padded[lanes];
      simd::store(x, padded);
      std::memcpy(array + index, padded, count * sizeof(T));
    }
  }
  /// `x`, with `padding` in the lanes past the end.
  Floats or_else(Floats x, float padding) const { return choose(hn::FirstN(tag, count), x, padding); }
};

/// Calls `body(at)` with the place of each vector in arrays of `count` elements. The last elements go through the same
/// lanes as the others, so that a result does not depend on its place.
template <class Body>
[[gnu::always_inline]] inline void for_vectors(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) body(Whole{index});
  if (index < count) body(Rest{index, count - index});
}

}  // namespace WEFT_SIMD_BUILD
}  // namespace weft::simd
