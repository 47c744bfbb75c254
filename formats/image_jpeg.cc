// JPEG through libjpeg-turbo, with the settings and colour conversions of Pillow.
#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <utility>

// clang-format off: these need <cstdio>, and the second needs the first.
#include <jerror.h>
#include <jpeglib.h>
// clang-format on

#include "weft/formats/image_decoders.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

constexpr int max_scans = 500;  // Each one passes over the whole image. Encoders write about ten.
constexpr int notes_marker = JPEG_APP0 + 1;
constexpr std::string_view xmp_prefix = "http://ns.adobe.com/xap/1.0/";

/// JPEG stores what each ink leaves of the light, so the colours are a product.
void cmyk_to_rgb(const uint8_t* cmyk, uint8_t* rgb, int width) {
  for (int x = 0; x < width; ++x, cmyk += 4)
    for (int channel = 0; channel < 3; ++channel) *rgb++ = (cmyk[channel] * cmyk[3] + 127) / 255;
}

/// libjpeg leaves by longjmp when it fails, so whatever has a destructor is a member, not a local.
class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = [](j_common_ptr jpeg, int) {
      if (jpeg->err->msg_code == JWRN_JPEG_EOF) give_up(jpeg);  // Pillow bears with every other warning.
    };
    monitor_.progress_monitor = [](j_common_ptr jpeg) {
      if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > max_scans) give_up(jpeg);
    };
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  StoredImage decode(std::string_view bytes) {
    if (setjmp(on_failure_)) fail_with_cause();
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &monitor_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_set_marker_processor(&jpeg_, notes_marker, read_note);
    jpeg_read_header(&jpeg_, TRUE);
    result_.exif = exif_;
    result_.xmp = xmp_;
    result_.image = blank_image(jpeg_.image_width, jpeg_.image_height);
    read_pixels();
    return std::move(result_);
  }

 private:
  [[noreturn]] static void give_up(j_common_ptr jpeg) {
    std::longjmp(static_cast<JpegDecoder*>(jpeg->client_data)->on_failure_, 1);
  }

  [[noreturn]] void fail_with_cause() {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw_out_of_memory();
    require(errors_.msg_code != JWRN_JPEG_EOF, "the JPEG is cut short");
    require(jpeg_.input_scan_number <= max_scans, "the JPEG has more than {} scans", max_scans);
    std::array<char, JMSG_LENGTH_MAX> cause{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), cause.data());
    fail("cannot decode the JPEG: {}", cause.data());
  }

  /// libjpeg would save each note at the end of a list that it walks, in quadratic time. Like Pillow, this reads only
  /// those before the pixels.
  static boolean read_note(j_decompress_ptr jpeg) {
    jpeg_source_mgr& source = *jpeg->src;
    const auto take = [&](size_t count) {
      if (count > source.bytes_in_buffer) ERREXIT(jpeg, JWRN_JPEG_EOF);
      source.bytes_in_buffer -= count;
      return std::exchange(source.next_input_byte, source.next_input_byte + count);
    };
    const JOCTET* const length = take(2);  // It counts itself.
    const size_t size = std::max(length[0] << 8 | length[1], 2) - 2;
    const std::string_view note(reinterpret_cast<const char*>(take(size)), size);
    JpegDecoder& decoder = *static_cast<JpegDecoder*>(jpeg->client_data);
    if (jpeg->input_scan_number > 0) return TRUE;
    if (note.starts_with(exif_prefix) && decoder.exif_.empty()) decoder.exif_ = note;
    if (note.starts_with(xmp_prefix)) decoder.xmp_ = note;
    return TRUE;
  }

  void read_pixels() {
    const bool inks = jpeg_.num_components == 4;
    const int width = result_.image.width;
    jpeg_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    if (inks) cmyk_row_.resize(4 * width);
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      uint8_t* const rgb = result_.image.pixels.data() + size_t{3} * width * jpeg_.output_scanline;
      uint8_t* row = inks ? cmyk_row_.data() : rgb;
      jpeg_read_scanlines(&jpeg_, &row, 1);
      if (inks) cmyk_to_rgb(row, rgb, width);
    }
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr monitor_{};
  std::jmp_buf on_failure_{};
  std::vector<uint8_t> cmyk_row_;
  std::string_view exif_, xmp_;  // In the file's bytes.
  StoredImage result_;
};

}  // namespace

StoredImage decode_jpeg(std::string_view bytes) { return JpegDecoder().decode(bytes); }

}  // namespace weft
