// Decoding and preprocessing, against what tests/reference/images.py recorded.
#include <zlib.h>

#include <random>

#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/image_processor.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/safetensors.h"

namespace weft::testing {
namespace {

std::filesystem::path fixture(const std::string& name) { return "tests/data/images/" + name; }
std::string content(const std::string& name) { return std::string(MappedFile(fixture(name)).bytes()); }

std::vector<float> process(const std::string& config, const Image& image) {
  const Scratch scratch;
  const ImageProcessor processor(scratch.write("preprocessor_config.json", config));
  std::vector<float> values(processor.shape().elements());
  processor.process(image, values);
  return values;
}

TEST(Image, EveryKindOfFileDecodesAsLoadImageDoes) {
  const Tensors expected = read_safetensors(fixture("decoded.safetensors"));
  ASSERT_GE(expected.size(), 26);
  for (const auto& [name, pixels] : expected) {
    const Image image = read_image(fixture(name));
    EXPECT_EQ((Shape{image.height, image.width, 3}), pixels.shape) << name;
    EXPECT_EQ(image.pixels, pixels.values<uint8_t>()) << name;
  }
}

TEST(Image, DamagedFilesAreErrorsOrImages) {
  EXPECT_THAT([] { read_image(fixture("decoded.safetensors")); },
              fails_with("decoded.safetensors", "not a JPEG or PNG"));
  std::mt19937 random(1);
  for (const char* name : {"orientation6.jpg", "progressive.jpg", "cmyk.jpg", "palette.png", "grey16_interlaced.png"}) {
    const std::string whole = content(name);
    for (size_t size = 8; size < whole.size() - 30; size += 7)
      EXPECT_THAT([&] { decode_image(whole.substr(0, size)); }, fails_with("cut short")) << name << " " << size;
    for (int trial = 0; trial < 200; ++trial) {
      std::string changed = whole;
      changed[random() % changed.size()] = static_cast<char>(random());
      try {
        const Image image = decode_image(changed);
        EXPECT_EQ(image.pixels.size(), 3 * image.width * image.height);
      } catch (const Error&) {
        continue;
      }
    }
  }
}

TEST(Image, AHugeImageIsRefusedBeforeItIsDecoded) {
  std::string jpeg = content("rgb.jpg");
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\x75\x30\x75\x30");  // The frame's height and width.
  EXPECT_THAT([&] { decode_image(jpeg); }, fails_with("30000 x 30000 pixels are too many"));

  std::string png = content("rgb.png");
  png[17] = 1;  // Adds 65,536 to the width. The header's checksum follows it.
  const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17);
  for (int byte = 0; byte < 4; ++byte) png[32 - byte] = static_cast<char>(checksum >> 8 * byte);
  EXPECT_THAT([&] { decode_image(png); }, fails_with("65555 x 11 pixels are too many"));
}

TEST(Image, ANoteLongerThanItsFileIsRefusedAtItsHeader) {
  constexpr size_t after_header = 33;
  const std::string png = content("rgb.png").insert(after_header, "\x7f\xff\xff\xffzTXt");
  EXPECT_THAT([&] { decode_image(png); }, fails_with("cut short within a chunk"));
}

TEST(Image, TheOrientationIsFoundAmongManyNotes) {
  std::string notes;
  for (int i = 0; i < 500'000; ++i) notes.append("\xff\xe1\0\2", 4);
  EXPECT_EQ(decode_image(content("orientation6.jpg").insert(2, notes)).pixels,
            read_image(fixture("orientation6.jpg")).pixels);
}

TEST(ImageProcessor, MatchesTransformers) {
  Metadata configs;
  const Tensors expected = read_safetensors(fixture("processed.safetensors"), &configs);
  ASSERT_GE(expected.size(), 14);
  for (const auto& [name, values] : expected) {
    const std::filesystem::path test = name;
    EXPECT_THAT(process(configs.at(test.parent_path()), read_image(fixture(test.filename()))),
                ::testing::Pointwise(::testing::FloatNear(1e-6), values.values<float>()))
        << name;
  }
}

TEST(ImageProcessor, ACheckerboardIsAntialiased) {
  const auto values = process(R"({"resample": 3, "do_rescale": false, "do_normalize": false})",
                              read_image(fixture("checkerboard/input.png")));
  const auto largest_difference = [&](const std::string& name) {
    const Image expected = read_image(fixture("checkerboard/" + name));
    float largest = 0;
    for (size_t i = 0; i < values.size() / 3; ++i)
      largest = std::max(largest, std::abs(values[i] - expected.pixels.at(3 * i)));
    return largest;
  };
  EXPECT_EQ(largest_difference("transformers.png"), 0);
  EXPECT_LE(largest_difference("pillow.png"), 1);  // Pillow's weights have more bits than torchvision's.
}

TEST(ImageProcessor, RefusesWhatItDoesNotImplement) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"resample": 1})", "resample 1"},
      {R"({"image_processor_type": "ConvNextImageProcessor"})", "ConvNext"},
      {R"({"size": {"shortest_edge": 8, "longest_edge": 9}})", "longest_edge"},
      {R"({"size": {"shortest_edge": 8}})", "many sizes"},
      {R"({"size": 0})", "size: 0"},
      {R"({"image_std": [1, 0, 1]})", "not finite"},
      {R"({"image_mean": [1]})", "image_mean has 1"},
      {R"({"do_resize": false})", "must be 224 x 224"},
      {R"({"image_processor_type": "BitImageProcessor"})", "too long and thin"},
  };
  for (const auto& test : cases)
    EXPECT_THAT([&] { process(test.first, blank_image(60'000, 1)); }, fails_with(test.second));
  EXPECT_THAT([] { process("{}", {2, 2, {0}}); }, fails_with("cannot have 1 bytes"));
  EXPECT_THAT([] { process("{}", {70'000, 1, std::vector<uint8_t>(210'000)}); }, fails_with("65535 a side"));
}

}  // namespace
}  // namespace weft::testing
