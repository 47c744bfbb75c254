// Translates between tensors and DLPack.
#include "weft/python/arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>

#include "weft/python/released.h"

namespace weft::python {
namespace {

using Code = nb::dlpack::dtype_code;
using namespace nb::literals;

constexpr std::pair<DType, Code> codes[] = {{f32, Code::Float},        {f16, Code::Float},
                                            {DType::f64, Code::Float}, {bf16, Code::Bfloat},
                                            {i32, Code::Int},          {i64, Code::Int},
                                            {DType::i16, Code::Int},   {DType::i8, Code::Int},
                                            {DType::u8, Code::UInt},   {DType::boolean, Code::Bool}};

nb::dlpack::dtype to_dlpack(DType type) {
  const Code code = std::ranges::find(codes, type, &std::pair<DType, Code>::first)->second;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(type)), 1};
}

DType from_dlpack(nb::dlpack::dtype given) {
  for (const auto& [type, code] : codes)
    if (to_dlpack(type) == given) return type;
  throw nb::type_error("an array must hold floats, signed integers, uint8 or bool");
}

Device device_of(int type, int index) {
  if (type == nb::device::cuda::value) return Device::cuda(index);
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Device::cpu();
  throw nb::type_error("an array must be in the memory of the host or of a CUDA device");
}

template <class Array>
Tensor import_as(nb::handle source) {
  auto array = std::make_shared<Array>();
  if (!nb::try_cast(source, *array, false))
    throw nb::type_error(Array::ReadOnly ? "expected an array" : "expected an array that can be written");
  TensorView view{const_cast<void*>(array->data()),
                  from_dlpack(array->dtype()),
                  {array->shape_ptr(), array->shape_ptr() + array->ndim()},
                  device_of(array->device_type(), array->device_id()),
                  {array->stride_ptr(), array->stride_ptr() + array->ndim()}};
  return {std::move(view), std::move(array)};
}

template <class... Traits>
nb::object export_as(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  const std::vector<size_t> shape(tensor.shape.begin(), tensor.shape.end());
  const int device = tensor.device.is_cuda() ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::ndarray<Traits...>(tensor.data, shape.size(), shape.data(), owner, tensor.strides.data(),
                                to_dlpack(tensor.dtype), device, tensor.device.index)
      .cast();
}

}  // namespace

bool is_array(nb::handle value) { return nb::ndarray_check(value); }

Tensor borrow(nb::handle array, Access access, cuda::Stream stream) {
  const auto import = access == Access::read ? import_as<nb::ndarray<nb::ro>> : import_as<nb::ndarray<>>;
  Tensor tensor = import(array);
  if (!tensor.device.is_cuda()) return tensor;

  // Told the stream of its reader, the owner makes that wait for its own.
  const auto own = stream ? nullptr : cuda::make_stream(tensor.device);
  array.attr("__dlpack__")("stream"_a = reinterpret_cast<uintptr_t>(stream ? stream : own.get()));
  const cuda::DeviceScope scope(tensor.device);
  if (own) released([&] { cuda::wait(own.get()); });
  return tensor;
}

nb::object lend(const Tensor& tensor, Access access) {
  if (tensor.device.is_cuda() || tensor.dtype == bf16)
    return access == Access::read ? export_as<nb::array_api, nb::ro>(tensor) : export_as<nb::array_api>(tensor);
  return access == Access::read ? export_as<nb::numpy, nb::ro>(tensor) : export_as<nb::numpy>(tensor);
}

nb::dict lend(const Tensors& tensors, Access access) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[name.c_str()] = lend(tensor, access);
  return arrays;
}

}  // namespace weft::python
