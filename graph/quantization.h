// The ways in which `compile` can make products with constant weights cheaper, at some cost in accuracy.
#pragma once

namespace weft {

/// See docs/quantization.md.
enum class Quantization {
  none,
  fp8,           ///< Weights and activations in e4m3, for large batches on Hopper.
  int8,          ///< On a GPU the same as `int8_weights`. The CPU codes activations too, and multiplies integers.
  int8_weights,  ///< Weights only, for decoding on a GPU.
};

}  // namespace weft
