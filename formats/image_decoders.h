// The decoders behind `decode_image`.
#pragma once

#include <optional>
#include <string>

#include "weft/formats/image.h"

namespace weft {

/// The pixels in the file's order, and the notes that may say how to turn them.
struct StoredImage {
  Image image;
  std::string exif, xmp;
};

inline constexpr std::string_view exif_prefix{"Exif\0\0", 6};

/// Throws beyond the limits.
void require_image_size(int64_t width, int64_t height);

StoredImage decode_jpeg(std::string_view bytes);
StoredImage decode_png(std::string_view bytes);

}  // namespace weft
