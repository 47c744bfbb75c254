// Making and copying tensors.
#include "weft/memory/tensor.h"

#include "weft/memory/buffer.h"
#include "weft/runtime/cuda.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

/// A copy of a contiguous tensor on another device.
Tensor transfer(const TensorView& from, Device target) {
  require(from.contiguous(), "a strided tensor on {} cannot be copied", from.device);
  Tensor copy(from.dtype, from.shape, target);
  const Device gpu = target.is_cuda() ? target : from.device;
  const cuda::DeviceScope scope(gpu);
  const auto stream = cuda::make_stream(gpu);
  cuda::copy(copy.data, from.data, from.bytes(), stream.get());
  cuda::wait(stream.get());
  return copy;
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape, Device device) : TensorView{nullptr, dtype, std::move(shape), device} {
  const Buffer buffer(device, bytes());
  data = buffer.data();
  owner_ = buffer.owner();
}

Tensor Tensor::copy_of(const TensorView& view, DType dtype) {
  if (view.device.is_cuda()) {
    Tensor host = transfer(view, Device::cpu());
    return dtype == view.dtype ? host : copy_of(host, dtype);
  }
  Tensor copy(dtype, view.shape);
  convert(view, copy);
  return copy;
}

Tensor Tensor::to(Device target) const {
  if (target == device) return *this;
  return transfer(contiguous() ? *this : copy_of(*this, dtype), target);
}

Tensor Tensor::reshape(Shape new_shape) const {
  require(new_shape.elements() == elements(), "reshape: {} and {} differ in size", shape, new_shape);
  if (!contiguous()) return to(dtype).reshape(std::move(new_shape));
  return {{data, dtype, std::move(new_shape), device}, owner_};
}

}  // namespace weft
