// The shape and gradient rules of convolution.
#include "weft/graph/stored_op.h"
#include "weft/ops/checks.h"
#include "weft/ops/convolution/op.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/sum_to/op.h"

namespace weft {
namespace {

constexpr int64_t max_step = 1 << 16;  // Of strides, paddings and dilations.

Dims to_list(const Sides& sides) { return {sides.height, sides.width}; }

Sides read_sides(const StoredNode& node, std::string_view name) {
  const Shape sizes = node.get<Dims>(name).resolve();
  require(sizes.rank() == 2, "the attribute '{}' must have two numbers", name);
  return {sizes[0], sizes[1]};
}

const StoredOp& stored = StoredOp::define<Convolution>(
    "conv2d",
    [](const Convolution& op) {
      return Attributes{{"stride", to_list(op.options.stride)},
                        {"padding", to_list(op.options.padding)},
                        {"dilation", to_list(op.options.dilation)},
                        {"groups", op.options.groups}};
    },
    [](const StoredNode& node) {
      return conv2d(node[0], node[1], node[2],
                    {read_sides(node, "stride"), read_sides(node, "padding"), read_sides(node, "dilation"),
                     node.get<int64_t>("groups")});
    });

/// A side of the result.
Dim results_along(const Dim& side, int64_t taps, int64_t stride, int64_t padding, int64_t dilation) {
  require(std::min(stride, dilation) > 0 && padding >= 0 && std::max({stride, padding, dilation, taps}) <= max_step,
          "conv2d: the stride and the dilation must be positive and the padding not negative, and each of them and "
          "the kernel's side at most {}",
          max_step);
  const int64_t reach = dilation * (taps - 1) + 1, lost = reach - 2 * padding;
  if (side.fixed()) {
    require(lost <= side.size, "conv2d: a kernel that spans {} does not fit a side of {} with a padding of {}", reach,
            side, padding);
    return (side.size - lost) / stride + 1;
  }
  require(0 < lost && lost <= stride,
          "conv2d: with a padding of {}, a kernel that spans {} leaves no whole part of '{}'; use a fixed size",
          padding, reach, side.symbol);
  require(side.size % stride == 0, "conv2d: a stride of {} needs a side that it divides, such as {}, not {}", stride,
          side * stride, side);
  return {side.size / stride, side.symbol};
}

}  // namespace

std::string Convolution::name() const {
  const auto unusual = [](std::string_view name, const Sides& sides, int64_t usual) {
    return sides == usual ? "" : fmt::format(", {} {}", name, to_list(sides));
  };
  return fmt::format("conv2d(padding {}{}{}{}){}", to_list(options.padding), unusual("stride", options.stride, 1),
                     unusual("dilation", options.dilation, 1),
                     options.groups == 1 ? "" : fmt::format(", {} groups", options.groups),
                     made == result  ? ""
                     : made == image ? "' for the image"
                                     : "' for the weight");
}

std::vector<Variable> Convolution::gradient(const Backward& backward) const {
  if (made != result) return {};
  const auto& in = backward.inputs;
  const Variable out = backward.gradients[0];
  const Dim filters = out.shape()[1];
  return {out.graph().add<Convolution>({{}, in[weight], {}, out}, options, image, in[image].type()),
          out.graph().add<Convolution>({in[image], {}, {}, out}, options, weight, in[weight].type()),
          reshape(sum_to(out, {filters, 1, 1}), {filters})};
}

Cost Convolution::cost(const Operands& operands) const {
  const TensorView& filters = view(weight, operands);
  return {2.0 * view(result, operands).elements() * filters.elements() / filters.shape[0], Op::cost(operands).bytes};
}

ConvolutionShape::ConvolutionShape(const Convolution& op, const Operands& operands) {
  const Shape &image = op.view(op.image, operands).shape, &weight = op.view(op.weight, operands).shape,
              &result = op.view(op.result, operands).shape;
  const ConvolutionOptions& options = op.options;
  samples = image[0], groups = options.groups, channels = weight[1], filters = weight[0] / groups;
  down = {image[2], weight[2], result[2], options.stride.height, options.padding.height, options.dilation.height};
  across = {image[3], weight[3], result[3], options.stride.width, options.padding.width, options.dilation.width};
}

Variable conv2d(Variable x, Variable weight, Variable bias, const ConvolutionOptions& options) {
  require_floats("conv2d", x);
  const Dims &image = x.shape(), &kernel = weight.shape();
  require(image.rank() == 4 && image[1].fixed(),
          "conv2d: x has shape {}, but should be [samples, channels, height, width] with a fixed count of channels",
          image);
  require(kernel.rank() == 4 && kernel.fixed(), "conv2d: the weight has shape {}, not [out, in, height, width]",
          kernel);
  const auto& [stride, padding, dilation, groups] = options;
  require(groups > 0 && image[1].size % groups == 0 && kernel[0].size % groups == 0,
          "conv2d: {} channels in and {} out do not divide into {} groups", image[1], kernel[0], groups);
  require_type("conv2d", "the weight", weight, {x.dtype(), {kernel[0], image[1].size / groups, kernel[2], kernel[3]}});
  require_type("conv2d", "the bias", bias, {x.dtype(), {kernel[0]}});
  const Dims shape = {image[0], kernel[0],
                      results_along(image[2], kernel[2].size, stride.height, padding.height, dilation.height),
                      results_along(image[3], kernel[3].size, stride.width, padding.width, dilation.width)};
  return x.graph().add<Convolution>({x, weight, bias, {}}, options, Convolution::result, Type{x.dtype(), shape});
}

}  // namespace weft
