// Turns an image into a model's `pixel_values`, as its preprocessor_config.json says.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <utility>

#include "weft/formats/image.h"
#include "weft/formats/json_fwd.h"
#include "weft/formats/resample.h"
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
  void configure(const Json& config);
  /// The size before cropping.
  std::pair<int64_t, int64_t> resized_width_and_height(const Image& image) const;

  int height_ = 0, width_ = 0;
  int resized_height_ = 0, resized_width_ = 0, shortest_edge_ = 0;  // All 0 without resizing.
  bool crops_ = false;
  Filter filter_ = Filter::bilinear;
  std::array<std::array<float, 256>, 3> values_{};  // What each byte of each channel becomes.
};

}  // namespace weft
