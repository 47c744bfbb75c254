// The ways in which `compile` can make products with constant weights cheaper, at some cost in accuracy.
#pragma once

namespace weft {

/// See docs/quantization.md.
enum class Quantization {
  none,
  fp8,   ///< Weights and activations in e4m3, for large batches on Hopper.
  int8,  ///< Weights only, for decoding.
};

}  // namespace weft
