// Views of views.
#include "weft/runtime/tensor_view.h"

#include "weft/runtime/require.h"

namespace weft {

std::optional<int64_t> TensorView::row_stride() const {
  if (width() > 1 && strides.back() != 1) return std::nullopt;
  std::optional<int64_t> stride;
  int64_t rows = 1;
  for (int axis = shape.rank() - 2; axis >= 0; rows *= shape[axis--]) {
    if (shape[axis] == 1) continue;
    if (!stride) stride = strides[axis];
    if (strides[axis] != *stride * rows) return std::nullopt;
  }
  // A single row keeps its padding, from which kernels judge alignment.
  return stride ? *stride : shape.rank() < 2 ? width() : std::max(width(), strides[shape.rank() - 2]);
}

TensorView TensorView::slice(int axis, int64_t begin, int64_t end) const {
  require(0 <= axis && axis < shape.rank() && 0 <= begin && begin <= end && end <= shape[axis],
          "slice: {} to {} on axis {} lies outside shape {}", begin, end, axis, shape);
  TensorView part = *this;
  if (elements() > 0) part.data = static_cast<std::byte*>(data) + begin * strides[axis] * size_of(dtype);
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
