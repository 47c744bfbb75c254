// The CPU's vector kernels for products, which each work on a block that fits its cache.
//
// They read the right factor in strips. A strip holds 64 features: for each step of the depth, their 64 weights lie
// side by side. In int8, the weights of four steps lie together instead, each as its code plus 128, and the strip ends
// with the features' scales.
#pragma once

#include <span>

#include "weft/runtime/dtype.h"
#include "weft/runtime/instruction_set.h"

namespace weft::cpu {

inline constexpr int64_t strip_width = 64;
/// The most rows that a kernel takes in one pass over a strip.
inline constexpr int64_t tile_height = 6;

/// A matrix in any float type. `copy` and `pack` read it at any address.
struct Strided {
  const void* data;
  int64_t row_step, column_step = 1;
  DType dtype = f32;

  Strided transposed() const { return {data, column_step, row_step, dtype}; }
  Strided from(int64_t row, int64_t column) const {
    const int64_t offset = (row * row_step + column * column_step) * (dtype == f32 ? 4 : 2);
    return {static_cast<const std::byte*>(data) + offset, row_step, column_step, dtype};
  }
};

/// A run of activations in int8. A scale for each run keeps an outlier from blunting the rest of its row.
struct CodedRun {
  static constexpr int64_t length = 64;

  union {
    int8_t codes[length];        ///< For the CPUs that multiply bytes.
    int16_t wide_codes[length];  ///< For the others.
  };
  float scale;
  int32_t offset;  ///< Takes the 128 that was added to each weight out of the run's sums.
};

/// `out = left strip + bias + addend`, over a part of the depth.
struct ProductBlock {
  int64_t rows, columns, depth;
  const void* strip;
  float* out;
  int64_t out_stride;
  const float* bias = nullptr;
  const float* addend = nullptr;  ///< It may be `out`.
  int64_t addend_stride = 0;
  std::span<const std::byte> upcoming;  ///< Memory to fetch meanwhile, a little at each step.
};

struct ProductKernels {
  /// Copies a matrix, one of whose steps is 1, to rows of floats.
  void (*copy)(const Strided& from, int64_t rows, int64_t columns, float* to, int64_t stride);
  /// Makes a strip of `type` from the first `features` columns of `right`, and zeros. In i8, 4 divides the depth.
  void (*pack)(const Strided& right, int64_t depth, int64_t features, DType type, void* strip);
  /// `left` is float32.
  void (*multiply)(const ProductBlock& block, const Strided& left, DType strip_type);

  /// Codes a row. Its last run is filled up with zeros.
  void (*code_row)(const float* row, int64_t width, CodedRun* runs);
  /// The rows of `left` lie `stride` runs apart.
  void (*multiply_codes)(const ProductBlock& block, const CodedRun* left, int64_t stride, const float* scales);

  static const ProductKernels portable, avx2, avx512;
};

/// Adds `factor left right` to `out`, on the calling thread. It is for float32 matrices that fit the cache.
void add_product(const Strided& left, const Strided& right, int64_t rows, int64_t columns, int64_t depth, float* out,
                 int64_t stride, float factor = 1);

}  // namespace weft::cpu
