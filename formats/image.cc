// Picks the decoder, and turns the picture upright.
#include "weft/formats/image.h"

#include <cstring>

#include "weft/formats/byte_reader.h"
#include "weft/formats/image_decoders.h"
#include "weft/formats/mapped_file.h"

namespace weft {
namespace {

/// The Orientation entry of EXIF data, which is laid out as a TIFF file. Damaged data has none.
std::optional<int> exif_orientation(std::string_view exif) try {
  constexpr int orientation_tag = 0x112, long_type = 4;
  if (exif.starts_with(exif_prefix)) exif.remove_prefix(exif_prefix.size());
  if (exif.empty()) return std::nullopt;
  ByteReader reader(exif, 4);
  const auto next = [&]<class T>(T) { return exif.starts_with("II") ? reader.little<T>() : reader.big<T>(); };
  reader = ByteReader(exif, next(uint32_t{}));
  for (int entries = next(uint16_t{}); entries > 0; --entries) {
    const int tag = next(uint16_t{}), type = next(uint16_t{});
    reader.take(4);  // The number of values.
    if (tag == orientation_tag) return type == long_type ? next(uint32_t{}) : next(uint16_t{});
    reader.take(4);
  }
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

int xmp_orientation(std::string_view xmp) {
  for (const std::string_view before : {"tiff:Orientation=\"", "tiff:Orientation>"})
    if (const size_t at = xmp.find(before); at != xmp.npos && at + before.size() < xmp.size())
      return xmp[at + before.size()] - '0';
  return 1;
}

/// Orientations 2 to 8 are the mirrorings and quarter turns; from 5 on, rows and columns swap.
Image turn_upright(Image stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool swap = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t row = 3 * stored.width;
  const uint8_t* corner =
      stored.pixels.data() + (from_right ? row - 3 : 0) + (from_bottom ? row * (stored.height - 1) : 0);
  int64_t x_step = from_right ? -3 : 3, y_step = from_bottom ? -row : row;
  if (swap) std::swap(x_step, y_step);

  Image upright = swap ? blank_image(stored.height, stored.width) : blank_image(stored.width, stored.height);
  constexpr int strip = 64;  // Columns at a time, so that the stored rows that they read stay in the cache.
  for (int left = 0; left < upright.width; left += strip) {
    const int right = std::min(left + strip, upright.width);
    for (int64_t y = 0; y < upright.height; ++y) {
      uint8_t* target = upright.pixels.data() + 3 * y * upright.width;
      for (int x = left; x < right; ++x) std::memcpy(target + 3 * x, corner + x * x_step + y * y_step, 3);
    }
  }
  return upright;
}

}  // namespace

void require_image_size(int64_t width, int64_t height) {
  require(width >= 0 && height >= 0, "an image cannot have {} x {} pixels", width, height);
  require(width <= max_image_side && height <= max_image_side && width * height <= max_image_pixels,
          "{} x {} pixels are too many: the limits are {} a side and {} in all", width, height, max_image_side,
          max_image_pixels);
}

Image blank_image(int64_t width, int64_t height) try {
  require_image_size(width, height);
  return {static_cast<int>(width), static_cast<int>(height), std::vector<uint8_t>(3 * width * height)};
} catch (const std::bad_alloc&) {
  throw OutOfMemory(fmt::format("there is no memory for an image of {} x {} pixels", width, height));
}

Image decode_image(std::string_view bytes) {
  const bool is_jpeg = bytes.starts_with("\xff\xd8\xff");
  refuse_lfs_pointer(bytes);
  require(is_jpeg || bytes.starts_with("\x89PNG"), "not a JPEG or PNG image");
  StoredImage stored = is_jpeg ? decode_jpeg(bytes) : decode_png(bytes);
  return turn_upright(std::move(stored.image), exif_orientation(stored.exif).value_or(xmp_orientation(stored.xmp)));
}

Image read_image(const std::filesystem::path& path) {
  const MappedFile file(path);
  return within(path.native(), [&] { return decode_image(file.bytes()); });
}

}  // namespace weft
