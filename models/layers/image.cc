// Layers that make sequences of images.
#include "weft/formats/json.h"
#include "weft/models/layers/layers.h"
#include "weft/ops/ops.h"

namespace weft {
namespace {

constexpr int64_t max_side = 1 << 14;

/// An argument that is one number for both, or a list of the two.
std::pair<int64_t, int64_t> height_and_width(const LayerCall& call, std::string_view key) {
  const Json given = call.value(key);
  const auto sides = given.is_array() ? as<std::vector<int64_t>>(given) : std::vector(2, call.size(key));
  require(sides.size() == 2 && std::min(sides[0], sides[1]) > 0 && std::max(sides[0], sides[1]) <= max_side,
          "patches: {} must be one or two sizes from 1 to {}, not {}", key, max_side, excerpt(given));
  return {sides[0], sides[1]};
}

/// Packs `x` [images, length, width] as the current stream.
Variable start_stream(Assembly& assembly, Variable x) {
  const Dim images = x.shape()[0];
  const int64_t length = x.shape()[1].size;
  const Sequences sequences = pack_evenly(assembly.graph, images, length);
  assembly.stream = {.positions = sequences.positions, .sequences = sequences};
  assembly.even_length = length;
  return reshape(x, {images * length, x.width()});
}

/// A convolution whose stride is its kernel's size, and so a linear layer on each patch.
Variable patches(const LayerCall& call) {
  require(!call.x, "patches must be the first layer");
  const auto [height, width] = height_and_width(call, "image");
  const auto [patch_height, patch_width] = height_and_width(call, "patch");
  const int64_t channels = call.size("channels", 3), size = call.size("size");
  const int64_t rows = height / patch_height, columns = width / patch_width,
                inner = channels * patch_height * patch_width;
  require(rows > 0 && columns > 0, "patches: an image of {} x {} holds no patch of {} x {}", height, width,
          patch_height, patch_width);

  Variable pixels = call.assembly.pixels({channels, height, width});
  const Dim images = pixels.shape()[0];
  if (height % patch_height) pixels = slice(pixels, 2, 0, rows * patch_height);
  if (width % patch_width) pixels = slice(pixels, 3, 0, columns * patch_width);
  pixels = permute(reshape(pixels, {images, channels, rows, patch_height, columns, patch_width}), {0, 2, 4, 1, 3, 5});
  pixels = reshape(cast(pixels, call.assembly.dtype), {images * (rows * columns), inner});

  const Variable kernel = call.weight({size, channels, patch_height, patch_width}, call.initializer({size, inner}));
  const Variable x = linear(pixels, reshape(kernel, {size, inner}), call.bias(size));
  return start_stream(call.assembly, reshape(x, {images, rows * columns, size}));
}

Variable class_token(const LayerCall& call) {
  Assembly& assembly = call.assembly;
  const int64_t length = assembly.even_length.value_or(0), width = call.input().width(), count = call.size("count", 1);
  require(length > 0, "class_token must come after `patches`");
  const Dim images = assembly.stream.sequences.spans.shape()[0];
  const Variable token = assembly.parameter({"", {1, count, width}, call.initializer({count, width}, 0.02)});
  return start_stream(assembly,
                      concat({broadcast(token, {images, count, width}), reshape(call.x, {images, length, width})}, 1));
}

}  // namespace

std::vector<LayerType> image_layers() {
  return {{"patches", patches, {"name", "image", "patch", "channels", "size", "bias", "init"}},
          {"class_token", class_token, {"name", "count", "init"}}};
}

}  // namespace weft
