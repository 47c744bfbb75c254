// JPEG and PNG files as RGB pixels.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace weft {

struct Image {
  int width = 0, height = 0;
  std::vector<uint8_t> pixels;  ///< [height, width, 3]: red, green, blue.
};

/// Larger images are refused before they are decoded. These are Pillow's limit and JPEG's.
inline constexpr int64_t max_image_pixels = 178'956'970, max_image_side = 65'535;

/// A black image. Throws beyond the limits.
Image blank_image(int64_t width, int64_t height);

/// Decodes a JPEG or PNG as transformers' `load_image` does: turned upright by its EXIF tag, and with alpha dropped.
Image decode_image(std::string_view bytes);
Image read_image(const std::filesystem::path& path);

}  // namespace weft
