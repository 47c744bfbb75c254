// Turns an image into a model's `pixel_values`, as its preprocessor_config.json says.
#pragma once

#include <array>
#include <filesystem>
#include <span>

#include "weft/formats/image.h"
#include "weft/runtime/shape.h"

namespace weft {

/// Resizes, crops the centre, rescales and normalizes. Safe to use from several threads.
class ImageProcessor {
 public:
  /// Reads a preprocessor_config.json.
  explicit ImageProcessor(const std::filesystem::path& config);

  /// [3, height, width], the same for every image.
  Shape shape() const { return {3, height_, width_}; }

  /// Fills `values`, which has the elements of `shape()`.
  void process(const Image& image, std::span<float> values) const;

 private:
  int height_ = 0, width_ = 0;
};

}  // namespace weft
