// The CPU's vector kernels for rows of floats. `dispatched<RowKernels>()` gives those that suit the machine.
#pragma once

#include "weft/ops/dropout/mask.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/norm/op.h"
#include "weft/runtime/instruction_set.h"

namespace weft::cpu {

/// An output may take the place of the first input.
struct RowKernels {
  /// `b` may be null if the formula does not combine.
  void (*apply)(const Elementwise::Formula& formula, const float* a, const float* b, float* out, int64_t count);
  /// The scale and the shift may be null.
  void (*normalize)(NormFormula formula, const float* x, const float* scale, const float* shift, float* out,
                    int64_t width);

  /// It may pass over a NaN.
  float (*largest)(const float* values, int64_t count);
  /// Returns the sum of `exp(value - peak)`, and writes its terms unless `out` is null. Negligible ones are zero.
  float (*exponentiate)(const float* values, float peak, float* out, int64_t count);

  /// Multiplies by the mask's elements from (`row`, `column`) on.
  void (*drop_along_row)(Mask mask, uint32_t row, uint32_t column, const float* in, float* out, int64_t count);
  /// The same for the elements of one column, in every `step`-th row.
  void (*drop_along_column)(Mask mask, uint32_t row, uint32_t step, uint32_t column, float* values, int64_t count);

  /// The dot product of `x` with each of `count` rows of `type`.
  void (*dots)(const float* x, const void* const* rows, DType type, int count, int64_t width, float* out);
  /// Makes `sum` its own product with `decay`, plus each of those rows times its weight.
  void (*blend)(const float* weights, const void* const* rows, DType type, int count, int64_t width, float decay,
                float* sum);

  /// One step of a running softmax down each of the first `columns` of a strip, and perhaps of a few more. It turns
  /// `count` rows of scores into weights, and updates each column's peak and mass. Where a peak rises, the column
  /// shrinks in the `size` rows of `sums`.
  void (*weigh_columns)(float* scores, int count, int columns, float* peaks, float* masses, float* sums, int size);

  static const RowKernels portable, avx2, avx512;
};

}  // namespace weft::cpu
