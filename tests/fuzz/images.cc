// JPEG and PNG files with their notes, and preprocessor_config.json. Each is taken through to a model's pixel values.
#include <algorithm>
#include <cmath>

#include "tests/fuzz/target.h"
#include "weft/formats/byte_reader.h"
#include "weft/formats/checksum.h"
#include "weft/formats/image_processor.h"
#include "weft/formats/safetensors.h"

namespace weft::fuzzing {
namespace {

namespace fs = std::filesystem;

constexpr int64_t most_pixels = 1 << 17;  // More would only be slower.
/// An input that is no image has so many bytes for a width, a height and a fill, and then a config.
constexpr size_t lead_bytes = 5;

bool is_slow(int64_t width, int64_t height) {
  return std::max(width, height) <= max_image_side && width * height > most_pixels &&
         width * height <= max_image_pixels;
}

bool declares_slow_jpeg(std::string_view bytes) {
  for (size_t at = 0; at + 9 <= bytes.size(); ++at) {
    if (bytes[at] != '\xff' || (bytes[at + 1] & 0xf4) != 0xc0) continue;  // No frame that libjpeg reads.
    ByteReader frame(bytes, at + 5);
    const int64_t height = frame.big<uint16_t>();
    if (is_slow(frame.big<uint16_t>(), height)) return true;
  }
  return false;
}

bool declares_slow_png(std::string_view bytes) {
  ByteReader header(bytes, std::min(bytes.find("IHDR"), bytes.size()) + 4);
  const int64_t width = header.big<uint32_t>();
  return is_slow(width, header.big<uint32_t>());
}

/// So that a changed chunk is still read.
std::string with_right_checksums(std::string png) {
  for (size_t at = 8, size = 0; at + 12 <= png.size(); at += 12 + size) {
    size = ByteReader(png, at).big<uint32_t>();
    if (size > png.size() - at - 12) break;
    const uint32_t checksum = checksum_of(std::as_bytes(std::span(png).subspan(at + 4, 4 + size)));
    for (int byte = 0; byte < 4; ++byte) png[at + 11 + size - byte] = static_cast<char>(checksum >> 8 * byte);
  }
  return png;
}

void process(const ImageProcessor& processor, const Image& image) {
  if (processor.shape().elements() > most_pixels) return;
  std::vector<float> values(processor.shape().elements(), NAN);
  processor.process(image, values);
  expect(std::ranges::all_of(values, [](float x) { return std::isfinite(x); }), "every value is written, and finite");
}

void try_image(std::string_view bytes) {
  static const ImageProcessor processor("tests/data/tasks/vit/preprocessor_config.json");
  const Image image = decode_image(bytes);
  expect(image.pixels.size() == size_t{3} * image.width * image.height, "an image has three bytes for each pixel");
  process(processor, image);
  const auto unchanged = [](const Image& in) {
    return resample_and_transpose(in, in.width, in.width, Filter::bicubic);
  };
  if (image.pixels.size() < most_pixels / 16)
    expect(unchanged(unchanged(image)).pixels == image.pixels, "resampling to the same size changes nothing");
}

void try_config(std::string_view input) {
  ByteReader reader(input);
  const int64_t width = reader.little<uint16_t>(), height = reader.little<uint16_t>();
  if (is_slow(width, height)) return;
  Image image = blank_image(width, height);
  std::ranges::fill(image.pixels, reader.little<uint8_t>());
  process(ImageProcessor(write_file("preprocessor_config.json", reader.rest())), image);
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string lead("\x13\0\x0b\0\xff", lead_bytes);
  std::vector<std::string> all = {lead + R"({"feature_extractor_type": "DeiTFeatureExtractor", "size": [9, 7], )"
                                         R"("crop_size": 8, "do_pad": false, "do_resize": true, "image_std": 2})"};
  for (const fs::directory_entry& entry : fs::directory_iterator("tests/data/images"))
    if (entry.path().extension() == ".png" || entry.path().extension() == ".jpg") all.push_back(content_of(entry));
  Metadata configs;
  read_safetensors("tests/data/images/processed.safetensors", &configs);
  for (const auto& [name, config] : configs) all.push_back(lead + config);
  return all;
}

void try_input(std::string_view input) {
  if (input.starts_with("\x89PNG")) {
    if (!declares_slow_png(input)) try_image(with_right_checksums(std::string(input)));
  } else if (input.starts_with("\xff\xd8")) {
    if (!declares_slow_jpeg(input)) try_image(input);
  } else {
    try_config(input);
  }
}

}  // namespace weft::fuzzing
