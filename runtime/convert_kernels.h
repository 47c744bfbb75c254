// The vector kernel behind `convert`.
#pragma once

#include "weft/runtime/dtype.h"
#include "weft/runtime/instruction_set.h"

namespace weft {

struct ConvertKernels {
  /// Converts adjacent elements, at any address, among f32, f16 and bf16.
  void (*convert)(const void* from, DType from_type, void* to, DType to_type, int64_t count);

  static const ConvertKernels portable, avx2, avx512;
};

}  // namespace weft
