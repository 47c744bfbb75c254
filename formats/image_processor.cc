// The steps and defaults of transformers' image processors, with their default (torchvision) back end.
#include "weft/formats/image_processor.h"

#include <cmath>

#include "weft/formats/image_decoders.h"
#include "weft/formats/json.h"

namespace weft {
namespace {

constexpr int max_size = 8192;

/// What a processor's class assumes where its config is silent.
Json class_defaults(const Json& config) {
  // Old ViT checkpoints name no class.
  const auto name = field_or(config, "image_processor_type",
                             field_or<std::string>(config, "feature_extractor_type", "ViTImageProcessor"));
  const auto is = [&](const std::string& family) {
    return name.starts_with(family + "ImageProcessor") || name == family + "FeatureExtractor";
  };
  Json defaults = {
      {"do_resize", true},       {"size", 224},        {"default_to_square", true},   {"resample", 2},
      {"do_center_crop", false}, {"do_rescale", true}, {"rescale_factor", 1.0 / 255}, {"do_normalize", true},
      {"image_mean", 0.5},       {"image_std", 0.5}};
  if (is("ViT")) return defaults;
  defaults.update({{"resample", 3}, {"do_center_crop", true}, {"crop_size", 224}});
  if (is("DeiT")) {
    defaults["size"] = 256;
  } else if (is("Bit") || is("CLIP") || is("GotOcr2")) {
    defaults.update({{"default_to_square", false},
                     {"image_mean", {0.48145466, 0.4578275, 0.40821073}},
                     {"image_std", {0.26862954, 0.26130258, 0.27577711}}});
    if (is("GotOcr2")) defaults.update({{"size", 384}, {"default_to_square", true}, {"do_center_crop", false}});
  } else {
    fail("the image processor {} is not supported; ViT's, DeiT's, Bit's, CLIP's and GotOcr2's are", excerpt(name));
  }
  return defaults;
}

int side(const Json& value) {
  const int pixels = as<int>(value);
  require(pixels >= 1 && pixels <= max_size, "{} is not between 1 and {}", pixels, max_size);
  return pixels;
}

/// From a number, a pair, or an object.
std::pair<int, int> height_and_width(const Json& size) {
  if (size.is_array() && size.size() == 2) return {side(size[0]), side(size[1])};
  if (!size.is_object()) return {side(size), side(size)};
  require(size.size() == 2 && size.contains("height") && size.contains("width"), "{} is not supported", excerpt(size));
  return {side(size["height"]), side(size["width"])};
}

std::vector<float> per_channel(const Json& config, const char* key) {
  if (field(config, key).is_number()) return std::vector(3, field<float>(config, key));
  auto values = field<std::vector<float>>(config, key);
  require(values.size() == 3, "{} has {} values, not 3", key, values.size());
  return values;
}

}  // namespace

ImageProcessor::ImageProcessor(const std::filesystem::path& path) {
  const Json saved = read_json(path);
  within(path.native(), [&] {
    Json config = class_defaults(saved);
    for (const auto& entry : saved.items())
      if (!entry.value().is_null()) config[entry.key()] = entry.value();
    configure(config);
  });
}

void ImageProcessor::configure(const Json& config) {
  for (const char* key : {"do_pad", "crop_to_patches"})
    require(!field_or(config, key, false), "{} is not supported", key);
  if (field<bool>(config, "do_resize")) {
    const int resample = field<int>(config, "resample");
    require(resample == 2 || resample == 3, "resample {} is not supported; 2 (bilinear) and 3 (bicubic) are", resample);
    filter_ = resample == 2 ? Filter::bilinear : Filter::bicubic;
    const Json& size = field(config, "size");
    within("size", [&] {
      if (size.is_number() && !field<bool>(config, "default_to_square")) {
        shortest_edge_ = side(size);
      } else if (size.size() == 1 && size.contains("shortest_edge")) {
        shortest_edge_ = side(size["shortest_edge"]);
      } else {
        std::tie(resized_height_, resized_width_) = height_and_width(size);
      }
    });
  }
  crops_ = field<bool>(config, "do_center_crop");
  const Json& final_size = field(config, crops_ ? "crop_size" : "size");
  require(crops_ || !shortest_edge_, "shortest_edge without do_center_crop gives images of many sizes");
  std::tie(height_, width_) = within(crops_ ? "crop_size" : "size", [&] { return height_and_width(final_size); });

  const double factor = field<bool>(config, "do_rescale") ? field<double>(config, "rescale_factor") : 1;
  const bool normalizes = field<bool>(config, "do_normalize");
  const auto mean = normalizes ? per_channel(config, "image_mean") : std::vector(3, 0.0F);
  const auto deviation = normalizes ? per_channel(config, "image_std") : std::vector(3, 1.0F);
  for (int channel = 0; channel < 3; ++channel) {
    for (int byte = 0; byte < 256; ++byte) {
      values_[channel][byte] = (byte * factor - mean[channel]) / deviation[channel];
      require(std::isfinite(values_[channel][byte]),
              "rescale_factor, image_mean and image_std give values that are not finite");
    }
  }
}

std::pair<int64_t, int64_t> ImageProcessor::resized_width_and_height(const Image& image) const {
  if (resized_width_) return {resized_width_, resized_height_};
  if (!shortest_edge_) return {image.width, image.height};
  const int64_t shortest = std::min(image.width, image.height), edge = shortest_edge_;
  return {edge * image.width / shortest, edge * image.height / shortest};
}

void ImageProcessor::process(const Image& image, std::span<float> values) const {
  require(image.width > 0 && image.height > 0 && image.pixels.size() == size_t{3} * image.width * image.height,
          "an image of {} x {} pixels cannot have {} bytes", image.width, image.height, image.pixels.size());
  require_image_size(image.width, image.height);
  const size_t plane = size_t{1} * height_ * width_;
  require(values.size() == 3 * plane, "an image's values have shape {}, but there is room for {}", shape(),
          values.size());
  const auto [width, height] = resized_width_and_height(image);
  require(crops_ || (width == width_ && height == height_),
          "the image is {} x {}, but with do_resize off it must be {} x {}", width, height, width_, height_);
  require(width * height <= max_image_pixels, "{} x {} pixels are too long and thin to resize", image.width,
          image.height);

  const Image resized =
      resample_and_transpose(resample_and_transpose(image, width, width_, filter_), height, height_, filter_);
  for (int channel = 0; channel < 3; ++channel)
    for (size_t i = 0; i < plane; ++i) values[channel * plane + i] = values_[channel][resized.pixels[3 * i + channel]];
}

}  // namespace weft
