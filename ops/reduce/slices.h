// The last step of any sum down the columns of a matrix on the GPU.
#pragma once

#include <span>

#include "weft/runtime/context.h"

namespace weft::cuda {

/// The sums of each of `count` slices of the rows, which add up to the vector `out`.
struct Slices {
  const float* sums;
  int count, width;
  void* out;

  Slices() = default;
  Slices(const float* sums, int64_t count, const TensorView& out)
      : sums(sums), count(static_cast<int>(count)), width(static_cast<int>(out.width())), out(out.data) {}
};

/// Finishes up to three vectors of `dtype` in one launch, in a fixed order.
void add_slices(const Context& context, DType dtype, std::span<const Slices> vectors);

}  // namespace weft::cuda
