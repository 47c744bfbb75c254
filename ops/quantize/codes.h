// Rows of 8-bit codes with a scale each, and their arithmetic, for the host and the device.
#pragma once

#include <bit>
#include <cmath>

#include "weft/graph/type.h"
#include "weft/ops/rows.h"

namespace weft {

inline constexpr DType int8_codes = DType::i8, fp8_codes = DType::u8;
/// The width of a coded matrix is a multiple of this, so that its rows can be moved in packs.
inline constexpr int64_t code_alignment = 16;

inline bool is_coded(DType dtype) { return dtype == int8_codes || dtype == fp8_codes; }

/// A coded matrix is one tensor, with four more bytes for each row. It holds all the codes, and then all the scales.
inline Type coded_type(DType codes, const Dims& shape) {
  return {codes, shape.with_width(shape.width() + int64_t{sizeof(float)})};
}

struct CodedRows {
  uint8_t* codes = nullptr;
  float* scales = nullptr;
  int64_t rows = 0, width = 0;
  bool is_fp8 = false;

  CodedRows() = default;
  CodedRows(const TensorView& coded)
      : codes(static_cast<uint8_t*>(coded.data)),
        rows(coded.rows()),
        width(coded.width() - int64_t{sizeof(float)}),
        is_fp8(coded.dtype == fp8_codes) {
    scales = reinterpret_cast<float*>(codes + rows * width);
  }

  /// The codes alone.
  TensorView view(Device device) const { return {codes, is_fp8 ? fp8_codes : int8_codes, {rows, width}, device}; }

  WEFT_HOST_DEVICE uint8_t* operator[](int64_t row) const { return codes + row * width; }
};

namespace int8 {

inline constexpr float largest = 127;

/// Orders floats by magnitude, with NaN above all, so that a row which holds one gets NaN for its scale.
WEFT_HOST_DEVICE inline uint32_t magnitude(float value) { return std::bit_cast<uint32_t>(value) & 0x7fffffff; }

WEFT_HOST_DEVICE inline float scale_for(uint32_t magnitude) { return std::bit_cast<float>(magnitude) / largest; }

WEFT_HOST_DEVICE inline uint8_t encode(float value, float scale) {
  return static_cast<int8_t>(scale > 0 ? fminf(fmaxf(rintf(value / scale), -largest), largest) : 0);
}

WEFT_HOST_DEVICE inline float decode(uint8_t code) { return static_cast<int8_t>(code); }

}  // namespace int8

/// e4m3: a sign, four bits of exponent and three of fraction. Its steps are relative over a range of 2^15, so a scale
/// need not fit the largest element. Any bound will do, and the scale can be a power of two, which rounds nothing.
namespace fp8 {

inline constexpr float largest = 448, least_normal = 0x1p-6f, least = 0x1p-9f;
/// A bound is less than this many times its scale. The room above is for errors of rounding.
inline constexpr float span = 256;
inline constexpr uint32_t sign_bit = 0x80, not_a_number = 0x7f;
// How a float32 differs: in the bits of its fraction, and in the bias of its exponent.
inline constexpr uint32_t further_bits = 20, further_bias = (127 - 7) << 3;

/// It is infinite if the bound is not finite, which makes the whole row so.
WEFT_HOST_DEVICE inline float scale_for(float bound) {
  const float power = std::bit_cast<float>(std::bit_cast<uint32_t>(bound) & 0x7f800000);
  return fmaxf(power, 0x1p-100f) * (2 / span);
}

/// Rounds to the nearest code, and a tie to the even one, as the GPU's instruction does.
WEFT_HOST_DEVICE inline uint8_t encode(float value) {
  if (value != value) return not_a_number;
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 24 & sign_bit;
  const float size = fminf(fabsf(value), largest);
  if (size < least_normal) return sign | static_cast<uint32_t>(rintf(size / least));
  const uint32_t bits = std::bit_cast<uint32_t>(size), under_half = (1 << (further_bits - 1)) - 1;
  return sign | (((bits + under_half + (bits >> further_bits & 1)) >> further_bits) - further_bias);
}

WEFT_HOST_DEVICE inline float decode(uint8_t code) {
  const uint32_t bits = code & ~sign_bit;
  const float size = bits == not_a_number ? NAN
                     : bits < 8           ? static_cast<float>(bits) * least
                                          : std::bit_cast<float>((bits + further_bias) << further_bits);
  return code & sign_bit ? -size : size;
}

/// Bounds a product's results before they are known, so that its kernel can write them as codes. No sum exceeds the
/// length of its row times that of its weights, plus its bias, and the activation does not enlarge it.
struct Reach {
  float length = 0, bias = 0;  ///< The largest among the features.

  /// The scales of both factors bound the lengths of their rows.
  WEFT_HOST_DEVICE static Reach of(const CodedRows& weight, const float* biases) {
    Reach reach;
    for (int64_t feature = 0; feature < weight.rows; ++feature) {
      reach.length = fmaxf(reach.length, span * weight.scales[feature]);
      if (biases) reach.bias = fmaxf(reach.bias, fabsf(biases[feature]));
    }
    return reach;
  }

  WEFT_HOST_DEVICE float result_scale(float row_scale) const { return scale_for(span * row_scale * length + bias); }
};

}  // namespace fp8

}  // namespace weft
