// The op behind `conv2d` and its gradients.
#pragma once

#include "weft/ops/convolution/convolution.h"
#include "weft/ops/device_op.h"
#include "weft/ops/rows.h"

namespace weft {

/// A convolution relates three tensors, and each follows from the other two: the result from the image and the weight,
/// and the gradient of either of those from the other and the result's gradient.
struct Convolution : DeviceOp<Convolution> {
  /// The input that is `made` is absent. So is the bias, unless the result is made.
  enum Operand { image, weight, bias, result };

  Convolution(const ConvolutionOptions& options, Operand made, Type type)
      : options(options), made(made), type(std::move(type)) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable>) const override { return {type}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Cost cost(const Operands& operands) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  const TensorView& view(Operand operand, const Operands& operands) const {
    return operand == made ? operands.outputs[0] : operands.inputs[operand];
  }

  ConvolutionOptions options;
  Operand made;
  Type type;
};

/// The sizes of a convolution that is bound.
struct ConvolutionShape {
  struct Axis {
    int64_t size, taps, results;
    int64_t stride, padding, dilation;

    /// The pixel that a tap reads for a result. It may lie in the padding.
    WEFT_HOST_DEVICE int64_t pixel(int64_t result, int64_t tap) const {
      return result * stride + tap * dilation - padding;
    }
    WEFT_HOST_DEVICE bool holds(int64_t pixel) const { return 0 <= pixel && pixel < size; }
  };

  ConvolutionShape(const Convolution& op, const Operands& operands);

  int64_t samples, groups;
  int64_t channels, filters;  ///< Of the image and of the result, in one group.
  Axis down, across;
};

namespace cuda {
/// cuDNN's kernel, without the bias, if it has one for these operands.
std::optional<Kernel> bind_cudnn(const Convolution& op, const Operands& operands);
}  // namespace cuda

}  // namespace weft
