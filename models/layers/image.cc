// Layers that read images, and that make sequences of them.
#include <cmath>

#include "weft/formats/json.h"
#include "weft/models/layers/layers.h"
#include "weft/ops/ops.h"

namespace weft {
namespace {

/// An argument that is one number for both, or a list of the two.
Sides sides(const LayerCall& call, std::string_view key, std::optional<int64_t> fallback = std::nullopt,
            int64_t least = 1) {
  const Json given = call.value(key);
  const auto both =
      given.is_array() ? as<std::vector<int64_t>>(given) : std::vector(2, call.size(key, fallback, least));
  require(both.size() == 2 && std::min(both[0], both[1]) >= least && std::max(both[0], both[1]) <= max_pixels_side,
          "{}: {} must be one or two sizes from {} to {}, not {}", call.step.layer, key, least, max_pixels_side,
          excerpt(given));
  return {both[0], both[1]};
}

/// The input, which must be [images, channels, height, width].
Variable feature_maps(const LayerCall& call) {
  require(call.input().shape().rank() == 4, "{} works on images: put it after `pixels`, and before `flatten`",
          call.step.layer);
  return call.x;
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

/// The same for `x` [images, rows, columns, width].
Variable start_grid(Assembly& assembly, Variable x) {
  const Sides grid(x.shape()[1].size, x.shape()[2].size);
  assembly.grid = grid;
  if (!assembly.found.trained_grid) assembly.found.trained_grid = grid;
  return start_stream(assembly, reshape(x, {x.shape()[0], grid.height * grid.width, x.width()}));
}

Variable read_pixels(const LayerCall& call) {
  require(!call.x, "{} must be the first layer", call.step.layer);
  const Sides image = sides(call, "image");
  return call.assembly.pixels({call.size("channels", 3), image.height, image.width});
}

Variable pixels_layer(const LayerCall& call) { return cast(read_pixels(call), call.assembly.dtype); }

/// A convolution whose stride is its kernel's size, and so a linear layer on each patch.
Variable patches(const LayerCall& call) {
  Variable pixels = read_pixels(call);
  const Dim images = pixels.shape()[0];
  const int64_t channels = pixels.shape()[1].size, height = pixels.shape()[2].size, width = pixels.width();
  const Sides patch = sides(call, "patch");
  const int64_t size = call.size("size"), rows = height / patch.height, columns = width / patch.width,
                inner = channels * patch.height * patch.width;
  require(rows > 0 && columns > 0, "patches: an image of {} x {} holds no patch of {} x {}", height, width,
          patch.height, patch.width);

  pixels = slice(slice(pixels, 2, 0, rows * patch.height), 3, 0, columns * patch.width);
  pixels = permute(reshape(pixels, {images, channels, rows, patch.height, columns, patch.width}), {0, 2, 4, 1, 3, 5});
  pixels = reshape(cast(pixels, call.assembly.dtype), {images * (rows * columns), inner});

  const Variable kernel = call.weight({size, channels, patch.height, patch.width}, call.initializer({size, inner}));
  const Variable x = linear(pixels, reshape(kernel, {size, inner}), call.bias(size));
  return start_grid(call.assembly, reshape(x, {images, rows, columns, size}));
}

Variable flatten(const LayerCall& call) { return start_grid(call.assembly, permute(feature_maps(call), {0, 2, 3, 1})); }

Variable class_token(const LayerCall& call) {
  Assembly& assembly = call.assembly;
  const int64_t length = assembly.even_length.value_or(0), width = call.input().width(), count = call.size("count", 1);
  require(length > 0, "class_token must come after `patches` or `flatten`");
  const Dim images = assembly.stream.sequences.spans.shape()[0];
  const Variable token = assembly.parameter({"", {1, count, width}, call.initializer({count, width}, 0.02)});
  return start_stream(assembly,
                      concat({broadcast(token, {images, count, width}), reshape(call.x, {images, length, width})}, 1));
}

Variable pool_patches(const LayerCall& call) {
  const Assembly& assembly = call.assembly;
  require(assembly.grid, "pool_patches must come after `patches` or `flatten`");
  const Dim images = assembly.stream.sequences.spans.shape()[0];
  const int64_t length = *assembly.even_length, count = assembly.grid->height * assembly.grid->width;
  const Variable rows = slice(reshape(call.input(), {images, length, call.x.width()}), 1, length - count, length);
  return pool(reshape(rows, {images * count, call.x.width()}), pack_evenly(assembly.graph, images, count),
              Pooling::mean);
}

Variable conv2d_layer(const LayerCall& call) {
  const int64_t channels = feature_maps(call).shape()[1].size, size = call.size("size", channels);
  const Sides kernel = sides(call, "kernel");
  const ConvolutionOptions options{sides(call, "stride", 1), sides(call, "padding", 0, 0), sides(call, "dilation", 1),
                                   call.size("groups", 1)};
  require(channels % options.groups == 0, "conv2d: {} channels do not divide into {} groups", channels, options.groups);
  const int64_t taps = kernel.height * kernel.width, inner = channels / options.groups;
  const Variable weight =
      call.weight({size, inner, kernel.height, kernel.width}, call.initializer({size * taps, inner * taps}));
  return conv2d(call.x, weight, call.bias(size), options);
}

Variable group_norm_layer(const LayerCall& call) {
  const int64_t channels = feature_maps(call).shape()[1].size;
  const Variable scale = call.weight({channels}, {Initializer::Kind::constant, 1});
  return group_norm(call.x, call.size("groups"), scale, call.bias(channels), call.positive("eps", 1e-5));
}

/// The matrix [to, from] of PyTorch's bicubic interpolation, with no antialiasing and corners that are not aligned.
Tensor bicubic_weights(int64_t from, int64_t to) {
  constexpr double a = -0.75;
  require(from * to <= max_table_elements, "{} positions on a side cannot be resized to {}", from, to);
  Tensor matrix(f32, {to, from});
  const std::span<float> weights = matrix.span<float>();
  std::ranges::fill(weights, 0.0f);
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * from / to - 0.5;
    const auto before = static_cast<int64_t>(std::floor(centre));
    for (int64_t source = before - 1; source <= before + 2; ++source) {
      const double d = std::abs(source - centre);
      weights[i * from + std::clamp<int64_t>(source, 0, from - 1)] +=
          d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
    }
  }
  return matrix;
}

}  // namespace

std::optional<int64_t> trained_length(const Assembly& assembly) {
  if (!assembly.grid) return assembly.even_length;
  const Sides &given = *assembly.grid, &trained = *assembly.found.trained_grid;
  return *assembly.even_length - given.height * given.width + trained.height * trained.width;
}

Variable fit_positions_to_image(Assembly& assembly, Variable table) {
  if (assembly.grid == assembly.found.trained_grid) return table;
  const Sides &given = *assembly.grid, &trained = *assembly.found.trained_grid;
  const int64_t end = *trained_length(assembly), begin = end - trained.height * trained.width, width = table.width();
  const auto resize_last_axis = [&](Variable x, int64_t to) {
    const auto make = [&] { return bicubic_weights(x.width(), to); };
    return linear(x, assembly.constant(fmt::format("bicubic {} {}", x.width(), to), f32, make));
  };
  Variable grid = reshape(cast(slice(table, 0, begin, end), f32), {trained.height, trained.width, width});
  grid = resize_last_axis(permute(grid, {2, 0, 1}), given.width);
  grid = permute(resize_last_axis(transpose(grid), given.height), {2, 1, 0});
  grid = reshape(cast(grid, table.dtype()), {-1, width});
  return begin ? concat({slice(table, 0, 0, begin), grid}, 0) : grid;
}

std::vector<LayerType> image_layers() {
  return {
      {"pixels", pixels_layer, {"image", "channels"}},
      {"patches", patches, {"name", "image", "patch", "channels", "size", "bias", "init"}},
      {"conv2d", conv2d_layer, {"name", "size", "kernel", "stride", "padding", "dilation", "groups", "bias", "init"}},
      {"group_norm", group_norm_layer, {"name", "groups", "eps", "bias"}},
      {"flatten", flatten, {}},
      {"class_token", class_token, {"name", "count", "init"}},
      {"pool_patches", pool_patches, {}}};
}

}  // namespace weft
