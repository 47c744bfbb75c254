// Convolution through cuDNN 9. Its headers are no part of the CUDA toolkit, so what is used of them is declared here.
#include <array>

#include "weft/ops/convolution/op.h"
#include "weft/runtime/cudnn.h"
#include "weft/runtime/require.h"

namespace weft::cuda {
namespace {

// Each of cuDNN's enums is an int, and each of its descriptors a pointer.
using Status = int;
using Descriptor = void*;

constexpr int nchw = 0, cross_correlation = 1;
constexpr int tensor_op_math = 1, fma_math = 3;
/// IMPLICIT_PRECOMP_GEMM forward, and ALGO_1 for both gradients. Unlike the others, they are as exact as a matmul and
/// always give the same bits.
constexpr int algorithm = 1;

int data_type(DType dtype) { return dtype == f32 ? 0 : dtype == f16 ? 2 : 9; }
bool is_unsupported(Status status) { return status / 1000 == 3; }

/// The types of the arguments make the signature.
template <class... Arguments>
Status call(const char* function, Arguments... arguments) {
  return cudnn_library().find<Status(Arguments...)>(function)(arguments...);
}

void check(Status status) { check_cudnn(status, "running conv2d"); }

/// `kind` is Tensor, Filter or Convolution.
std::shared_ptr<void> make_descriptor(std::string_view kind) {
  Descriptor made = nullptr;
  check(call(fmt::format("cudnnCreate{}Descriptor", kind).c_str(), &made));
  return {made, cudnn_library().find<Status(Descriptor)>(fmt::format("cudnnDestroy{}Descriptor", kind).c_str())};
}

std::shared_ptr<void> describe(const TensorView& view, bool is_filter) {
  auto descriptor = make_descriptor(is_filter ? "Filter" : "Tensor");
  const int type = data_type(view.dtype);
  const std::vector<int> sizes(view.shape.begin(), view.shape.end());
  check(call(is_filter ? "cudnnSetFilter4dDescriptor" : "cudnnSetTensor4dDescriptor", descriptor.get(),
             is_filter ? type : nchw, is_filter ? nchw : type, sizes[0], sizes[1], sizes[2], sizes[3]));
  return descriptor;
}

std::shared_ptr<void> describe(const Convolution& op) {
  auto descriptor = make_descriptor("Convolution");
  const auto& [stride, padding, dilation, groups] = op.options;
  check(call<Descriptor, int, int, int, int, int, int, int, int>(
      "cudnnSetConvolution2dDescriptor", descriptor.get(), padding.height, padding.width, stride.height, stride.width,
      dilation.height, dilation.width, cross_correlation, data_type(f32)));
  check(call<Descriptor, int>("cudnnSetConvolutionGroupCount", descriptor.get(), groups));
  // By default it would round f32 to TF32.
  check(call("cudnnSetConvolutionMathType", descriptor.get(), op.type.dtype == f32 ? fma_math : tensor_op_math));
  return descriptor;
}

/// The three products have one signature, with two operands and then the one that is made.
struct Product {
  const char *function, *workspace_function;
  std::array<Convolution::Operand, 3> operands;
};

Product product_for(Convolution::Operand made) {
  using enum Convolution::Operand;
  if (made == image)
    return {"cudnnConvolutionBackwardData", "cudnnGetConvolutionBackwardDataWorkspaceSize", {weight, result, image}};
  if (made == weight)
    return {
        "cudnnConvolutionBackwardFilter", "cudnnGetConvolutionBackwardFilterWorkspaceSize", {image, result, weight}};
  return {"cudnnConvolutionForward", "cudnnGetConvolutionForwardWorkspaceSize", {image, weight, result}};
}

/// Its indices have 32 bits, and its kernels load 16 bytes at a time.
bool suits_cudnn(const TensorView& view) {
  return view.elements() <= INT32_MAX && reinterpret_cast<uintptr_t>(view.data) % 16 == 0;
}

}  // namespace

std::optional<Kernel> bind_cudnn(const Convolution& op, const Operands& bound) {
  if (bound.context.options().general_kernels) return {};
  const Product product = product_for(op.made);
  std::array<std::shared_ptr<void>, 3> tensors;
  for (int i = 0; const Convolution::Operand operand : product.operands) {
    if (!suits_cudnn(op.view(operand, bound))) return {};
    tensors[i++] = describe(op.view(operand, bound), operand == op.weight);
  }
  const std::shared_ptr<void> convolution = describe(op);
  size_t bytes = 0;
  const Status status = call(product.workspace_function, bound.context.cudnn(), tensors[0].get(), tensors[1].get(),
                             convolution.get(), tensors[2].get(), algorithm, &bytes);
  if (is_unsupported(status)) {
    bound.context.log(LogLevel::warning,
                      fmt::format("cuDNN has no {} in {}; a slow kernel takes its place", op.name(), op.type));
    return {};
  }
  check(status);

  const auto run = [=, &op](const Operands& operands) {
    const auto data = [&](int i) { return op.view(product.operands[i], operands).data; };
    const float one = 1, zero = 0;
    check(call(product.function, operands.context.cudnn(), &one, tensors[0].get(), data(0), tensors[1].get(), data(1),
               convolution.get(), algorithm, operands.scratch, bytes, &zero, tensors[2].get(), data(2)));
  };
  return Kernel{run, bytes};
}

}  // namespace weft::cuda
