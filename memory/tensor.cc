// Making and copying tensors.
#include "weft/memory/tensor.h"

#include "weft/memory/buffer.h"
#include "weft/runtime/cuda.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

/// A copy of a contiguous tensor on another device.
Tensor transfer(const TensorView& from, Device target) {
  Tensor copy(from.dtype, from.shape, target);
  const Device gpu = target.is_cuda() ? target : from.device;
  const cuda::DeviceScope scope(gpu);
  const auto stream = cuda::make_stream(gpu);
  cuda::copy(copy.data, from.data, from.bytes(), stream.get());
  cuda::wait(stream.get());
  return copy;
}

/// A copy on the host with the same strides: of every element from the first in memory to the last.
Tensor fetch(const TensorView& from) {
  if (from.contiguous()) return transfer(from, Device::cpu());
  int64_t before = 0, after = 0;
  for (int axis = 0; axis < from.shape.rank(); ++axis)
    (from.strides[axis] < 0 ? before : after) += std::abs(from.strides[axis]) * (from.shape[axis] - 1);
  const size_t lead = before * size_of(from.dtype);
  const auto all = std::make_shared<Tensor>(transfer(
      {static_cast<std::byte*>(from.data) - lead, from.dtype, {before + 1 + after}, from.device}, Device::cpu()));
  return {{static_cast<std::byte*>(all->data) + lead, from.dtype, from.shape, Device::cpu(), from.strides}, all};
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape, Device device) : TensorView{nullptr, dtype, std::move(shape), device} {
  const Buffer buffer(device, bytes());
  data = buffer.data();
  owner_ = buffer.owner();
}

Tensor Tensor::copy_of(const TensorView& view, DType dtype) {
  if (view.device.is_cuda()) {
    Tensor host = fetch(view);
    return dtype == view.dtype && host.contiguous() ? host : copy_of(host, dtype);
  }
  Tensor copy(dtype, view.shape);
  convert(view, copy);
  return copy;
}

Tensor Tensor::to(Device target) const {
  if (target == device) return *this;
  if (!target.is_cuda()) return copy_of(*this, dtype);
  return transfer(contiguous() ? *this : copy_of(*this, dtype), target);
}

Tensor Tensor::reshape(Shape new_shape) const {
  require(new_shape.elements() == elements(), "reshape: {} and {} differ in size", shape, new_shape);
  if (!contiguous()) return to(dtype).reshape(std::move(new_shape));
  return {{data, dtype, std::move(new_shape), device}, owner_};
}

}  // namespace weft
