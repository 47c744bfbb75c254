// Convolution of images, as PyTorch's `conv2d` has it.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// A number for each axis of an image, or one for both.
struct Sides {
  int64_t height, width;

  Sides(int64_t both) : height(both), width(both) {}
  Sides(int64_t height, int64_t width) : height(height), width(width) {}

  bool operator==(const Sides&) const = default;
};

struct ConvolutionOptions {
  Sides stride = 1;
  Sides padding = 0;  ///< Zeros at both ends of an axis.
  Sides dilation = 1;
  int64_t groups = 1;  ///< Runs of channels that do not mix.
};

/// Slides `weight` [out, channels / groups, height, width] over `x` [samples, channels, height, width], and adds `bias`
/// [out] if there is one. A side of `x` may be a symbol where the padding makes the result's side that one divided by
/// the stride: a stride of 2 then needs `2 * symbol("h")`. On a GPU it needs cuDNN 9.
Variable conv2d(Variable x, Variable weight, Variable bias = {}, const ConvolutionOptions& options = {});

}  // namespace weft
