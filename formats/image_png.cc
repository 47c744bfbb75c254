// PNG through libpng, converted to RGB as Pillow does it: no gamma, no blending, and the high byte of 16 bits.
#include <png.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "weft/formats/image_decoders.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

/// libpng leaves by longjmp when it fails, so whatever has a destructor is a member, not a local.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes) : rest_(bytes) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  StoredImage decode() {
    png_ = png_create_read_struct_2(
        PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, const char*) {}, this, allocate, nullptr);
    info_ = png_create_info_struct(png_);
    require_memory();
    require(info_, "libpng could not start");
    if (setjmp(png_jmpbuf(png_))) {
      require_memory();
      // Pillow too accepts a file that breaks off after its last pixel.
      require(has_pixels_, "cannot decode the PNG: {}", cause_.data());
    } else {
      png_set_read_fn(png_, this, supply);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // `blank_image` has the limits, and says them.
      png_set_chunk_cache_max(png_, max_notes);
      png_set_chunk_malloc_max(png_, max_note_bytes);
      png_read_info(png_, info_);
      result_.image = blank_image(png_get_image_width(png_, info_), png_get_image_height(png_, info_));
      read_pixels();
      has_pixels_ = true;
      png_read_end(png_, info_);
    }
    require_memory();
    read_notes();
    return std::move(result_);
  }

 private:
  static constexpr int max_notes = 64, max_note_bytes = 1 << 20;  // Text is compressed, and could swell.

  static void* allocate(png_structp png, size_t bytes) {
    void* const memory = std::malloc(bytes);
    if (!memory) static_cast<PngDecoder*>(png_get_mem_ptr(png))->is_short_of_memory_ = true;
    return memory;
  }

  /// libpng goes on without a note for which it has no memory, though that may be the orientation.
  void require_memory() const {
    if (is_short_of_memory_) throw_out_of_memory();
  }

  static void give_up(png_structp png, const char* cause) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->cause_;
    std::snprintf(kept.data(), kept.size(), "%s", cause);
    png_longjmp(png, 1);
  }

  static void supply(png_structp png, png_bytep target, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file is cut short");
    std::memcpy(target, rest.data(), count);
    rest.remove_prefix(count);
    // For a note, libpng fills as much memory as its header claims before it reads any of it.
    const bool starts_note = (png_get_io_state(png) & PNG_IO_CHUNK_HDR) && std::memcmp(target + 4, "IDAT", 4) != 0;
    if (starts_note && png_get_uint_32(target) > rest.size()) png_error(png, "the file is cut short within a chunk");
  }

  /// Pillow treats 16-bit grey as integers, and so clips it to 255 where it scales every other kind.
  static void clip_to_8_bits(png_structp, png_row_infop row, png_bytep samples) {
    for (size_t i = 0; i < row->rowbytes / 2; ++i) samples[i] = samples[2 * i] ? 255 : samples[2 * i + 1];
  }

  void read_pixels() {
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png_, info_) == 16) {
      png_set_read_user_transform_fn(png_, clip_to_8_bits);
      png_set_user_transform_info(png_, nullptr, 8, 3);
    } else {
      png_set_strip_16(png_);
    }
    png_set_expand(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const size_t row_bytes = 3 * result_.image.width;
    require(png_get_rowbytes(png_, info_) == row_bytes, "cannot convert the PNG to RGB");
    for (int pass = 0; pass < passes; ++pass)
      for (int y = 0; y < result_.image.height; ++y)
        png_read_row(png_, result_.image.pixels.data() + y * row_bytes, nullptr);
  }

  void read_notes() {
    png_uint_32 exif_bytes = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &exif_bytes, &exif)) result_.exif.assign(exif, exif + exif_bytes);
    png_textp texts = nullptr;
    for (int i = 0, count = png_get_text(png_, info_, &texts, nullptr); i < count; ++i) {
      const std::string_view key = texts[i].key;
      if (key == "XML:com.adobe.xmp") result_.xmp = texts[i].text;
      if (key == "Raw profile type exif" && !exif) result_.exif = from_raw_profile(texts[i].text);
    }
  }

  /// ImageMagick's form of EXIF: three lines of heading, and then lines of hexadecimal.
  static std::string from_raw_profile(std::string_view text) {
    for (int line = 0; line < 3; ++line) text.remove_prefix(text.find('\n') + 1);
    std::string digits(text), bytes;
    std::erase(digits, '\n');
    for (size_t i = 0; i + 1 < digits.size(); i += 2) {
      uint8_t byte = 0;
      std::from_chars(&digits[i], &digits[i + 2], byte, 16);
      bytes += static_cast<char>(byte);
    }
    return bytes;
  }

  std::string_view rest_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  volatile bool has_pixels_ = false, is_short_of_memory_ = false;
  std::array<char, 256> cause_{};
  StoredImage result_;
};

}  // namespace

StoredImage decode_png(std::string_view bytes) { return PngDecoder(bytes).decode(); }

}  // namespace weft
