// Views of views.
#include "weft/runtime/tensor_view.h"

#include "weft/runtime/require.h"

namespace weft {

TensorView TensorView::slice(int axis, int64_t begin, int64_t end) const {
  require(0 <= axis && axis < shape.rank() && 0 <= begin && begin <= end && end <= shape[axis],
          "slice: {} to {} on axis {} lies outside shape {}", begin, end, axis, shape);
  TensorView part = *this;
  part.data = static_cast<std::byte*>(data) + begin * strides[axis] * size_of(dtype);
  part.shape[axis] = end - begin;
  return part;
}

TensorView TensorView::transpose(int first, int second) const {
  require(std::min(first, second) >= 0 && std::max(first, second) < shape.rank(),
          "transpose: shape {} lacks axis {} or {}", shape, first, second);
  TensorView swapped = *this;
  std::swap(swapped.shape[first], swapped.shape[second]);
  std::swap(swapped.strides[first], swapped.strides[second]);
  return swapped;
}

void TensorView::require_host_array(DType expected) const {
  require(dtype == expected, "the tensor holds {}, not {}", dtype, expected);
  require(!device.is_cuda(), "the tensor is on {}; copy it to the CPU to read it", device);
  require(contiguous() && reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0,
          "the tensor is strided or unaligned; copy it to read it");
}

}  // namespace weft
