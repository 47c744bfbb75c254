// The kernels for rows of floats.
#include "weft/runtime/simd.h"

#include "weft/ops/cpu/kernels.h"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/matmul/kernels.h"

namespace weft::cpu {
namespace {

using namespace simd;

/// What activation.h asks for, to about 1e-7. Each keeps a NaN.
struct VectorMath {
  static Floats abs(Floats x) { return hn::Abs(x.raw); }
  static Floats reciprocal(Floats x) { return 1 / x; }
  static Floats step(Floats x) { return choose(0 < x, 1, 0); }

  /// A power of two from the whole part, times a fitted polynomial of the rest. The ends give 0 and infinity.
  static Floats exp2(Floats x) {
    constexpr float least = -127, most = 128;
    constexpr float rounder = 0x1.8p23f - least;  // A sum with it holds the biased exponent in its last bits.
    x = choose(x < least, least, choose(most < x, most, x));
    const Floats whole = x + rounder, f = x - (whole - rounder);
    const Floats high = ((1.53707048e-4f * f + 1.33998483e-3f) * f + 9.61837325e-3f) * f + 5.55032904e-2f;
    const Floats power = hn::BitCast(tag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), whole.raw)));
    return (((high * f + 0.240226485f) * f + 0.693147206f) * f + 1) * power;
  }

  /// Near zero, where `1 - e` would lose digits, it takes the Taylor series.
  static Floats tanh(Floats x) {
    const Floats a = abs(x), e = exp2(-2 * log2_e * a), square = x * x;
    const Floats series = (((62.f / 2835 * square - 17.f / 315) * square + 2.f / 15) * square - 1.f / 3) * square + 1;
    return choose(a < 0.25f, x * series, hn::CopySignToAbs(((1 - e) / (1 + e)).raw, x.raw));
  }
};

/// exp(x) for a softmax. It is zero before it can make products subnormal, which is slow.
Floats weight_of(Floats x) {
  constexpr float negligible = -60;
  return choose(x < negligible, 0, VectorMath::exp2(log2_e * choose(x < negligible, 0, x)));
}

/// Several vectors at once, since each is a long chain of dependent instructions.
template <bool Slope>
[[gnu::flatten]] void activate(Activation activation, const float* in, float* out, int64_t count) {
  constexpr int64_t vectors = registers / 8, chunk = vectors * lanes;
  float padded[chunk];
  for (int64_t first = 0; first < count; first += chunk) {
    const int64_t left = count - first;
    if (left < chunk) std::fill(std::copy_n(in + first, left, padded), std::end(padded), 0.f);
    const float* from = left < chunk ? padded : in + first;
    float* to = left < chunk ? padded : out + first;
    Floats values[vectors];
    WEFT_EACH (j, vectors) values[j] = load(from + j * lanes);
    activate_all<VectorMath, Slope>(activation, values);
    WEFT_EACH (j, vectors) store(values[j], to + j * lanes);
    if (left < chunk) std::copy_n(padded, left, out + first);
  }
}

void apply_formula(const Elementwise::Formula& formula, const float* a, const float* b, float* out, int64_t count) {
  const auto [activation, scalar, combine, slope] = formula;
  if (activation != Activation::none) {
    (slope ? activate<true> : activate<false>)(activation, a, out, count);
    if (scalar == 1 && combine == Combine::none) return;
    a = out;
  }
  const Floats factor = scalar;
  switch (combine) {
    case Combine::none: return for_vectors(count, [=](auto at) { at.store(factor * at.load(a), out); });
    case Combine::add: return for_vectors(count, [=](auto at) { at.store(factor * at.load(a) + at.load(b), out); });
    case Combine::multiply:
      return for_vectors(count, [=](auto at) { at.store(factor * at.load(a) * at.load(b), out); });
  }
}

/// Of `term(at)` over `count` elements. The sum goes in parts, so that a long row keeps its digits.
template <class Term>
float sum_of(int64_t count, const Term& term) {
  constexpr int64_t part = 64 * lanes;
  Floats total = 0;
  for (int64_t first = 0; first < count; first += part) {
    Floats sum = 0;
    for_vectors(std::min(part, count - first), [&](auto at) {
      at.index += first;
      sum += at.or_else(term(at), 0);
    });
    total += sum;
  }
  return sum_of_lanes(total);
}

[[gnu::flatten]] void normalize(NormFormula formula, const float* x, const float* scale, const float* shift, float* out,
                                int64_t width) {
  const Floats mean = formula.centres() ? sum_of(width, [=](auto at) { return at.load(x); }) / width : 0;
  const auto centred = [=](auto at) { return at.load(x) - mean; };
  const Floats gain = formula.gain(sum_of(width, [=](auto at) { return centred(at) * centred(at); }), width);
  for_vectors(width, [=](auto at) {
    Floats result = centred(at) * gain;
    if (scale) result = result * at.load(scale);
    if (shift) result += at.load(shift);
    at.store(result, out);
  });
}

float largest(const float* values, int64_t count) {
  Floats peak = -INFINITY;
  for_vectors(count, [&](auto at) { peak = max(at.or_else(at.load(values), -INFINITY), peak); });
  return max_of_lanes(peak);
}

[[gnu::flatten]] float exponentiate(const float* values, float peak, float* out, int64_t count) {
  return sum_of(count, [=](auto at) {
    const Floats weight = weight_of(at.load(values) - peak);
    if (out) at.store(weight, out);
    return weight;
  });
}

void drop_along_row(Mask mask, uint32_t row, uint32_t column, const float* in, float* out, int64_t count) {
#pragma omp simd
  for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) out[i] = mask(row, column + i) * in[i];
}

void drop_along_column(Mask mask, uint32_t row, uint32_t step, uint32_t column, float* values, int64_t count) {
#pragma omp simd
  for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) values[i] *= mask(row + i * step, column);
}

/// For rows that lie anywhere: asked for all at once, they come at the speed of memory and not at its latency.
/// Unless it is inlined early, GCC takes it for a function that does nothing.
template <class T>
[[gnu::always_inline]] inline void prefetch(const void* const* rows, int count, int64_t width) {
  constexpr int64_t per_cache_line = 64 / sizeof(T);
  for (int i = 0; i < count; ++i)
    for (int64_t first = 0; first < width; first += per_cache_line)
      __builtin_prefetch(static_cast<const T*>(rows[i]) + first);
}

[[gnu::flatten]] void dots(const float* x, const void* const* rows, DType type, int count, int64_t width, float* out) {
  visit_float(type, [=]<class T>(T) {
    prefetch<T>(rows, count, width);
    for (int i = 0; i < count; ++i) {
      const T* row = static_cast<const T*>(rows[i]);
      Floats sum = 0;
      for_vectors(width, [&](auto at) { sum = multiply_add(at.load(x), at.load(row), sum); });
      out[i] = sum_of_lanes(sum);
    }
  });
}

[[gnu::flatten]] void blend(const float* weights, const void* const* rows, DType type, int count, int64_t width,
                            float decay, float* sum) {
  visit_float(type, [=]<class T>(T) {
    prefetch<T>(rows, count, width);
    for_vectors(width, [=](auto at) {
      const auto term = [&](int i, Floats to) {
        return multiply_add(weights[i], at.load(static_cast<const T*>(rows[i])), to);
      };
      Floats even = decay * at.load(sum), odd = 0;
      for (int i = 0; i + 1 < count; i += 2) even = term(i, even), odd = term(i + 1, odd);
      at.store(count % 2 ? term(count - 1, even) + odd : even + odd, sum);
    });
  });
}

[[gnu::flatten]] void weigh_columns(float* scores, int count, int columns, float* peaks, float* masses, float* sums,
                                    int size) {
  for (int column = 0; column < columns; column += lanes) {
    const auto at = [column](int row) { return Whole{row * strip_width + column}; };
    const Floats old_peak = at(0).load(peaks);
    Floats peak = old_peak, mass = 0;
    for (int row = 0; row < count; ++row) peak = max(at(row).load(scores), peak);
    for (int row = 0; row < count; ++row) {
      const Floats weight = weight_of(at(row).load(scores) - peak);
      at(row).store(weight, scores);
      mass += weight;
    }
    const Floats decay = weight_of(old_peak - peak);
    at(0).store(peak, peaks);
    at(0).store(multiply_add(at(0).load(masses), decay, mass), masses);
    for (int row = 0; row < size; ++row) at(row).store(at(row).load(sums) * decay, sums);
  }
}

}  // namespace

const RowKernels RowKernels::WEFT_SIMD_BUILD{
    cpu::apply_formula,     cpu::normalize, cpu::largest, cpu::exponentiate,  cpu::drop_along_row,
    cpu::drop_along_column, cpu::dots,      cpu::blend,   cpu::weigh_columns,
};

}  // namespace weft::cpu
