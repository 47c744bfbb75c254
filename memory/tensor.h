// A tensor that keeps its memory alive.
#pragma once

#include <memory>
#include <ranges>

#include "weft/runtime/tensor_view.h"

namespace weft {

/// A view with a share in whatever holds its bytes: a buffer or a mapped file. Copies share the bytes.
class Tensor : public TensorView {
 public:
  Tensor() = default;
  /// Uninitialized and contiguous.
  Tensor(DType dtype, Shape shape, Device device = {});
  Tensor(TensorView view, std::shared_ptr<const void> owner) : TensorView(std::move(view)), owner_(std::move(owner)) {}

  /// A contiguous copy of `view`, in host memory and of type `dtype`.
  static Tensor copy_of(const TensorView& view, DType dtype);

  /// A copy of `values`, by default in one dimension.
  template <std::ranges::contiguous_range Range>
  static Tensor from(const Range& values, Shape shape = {}) {
    Tensor tensor = copy_of(view_of(values), dtype_of<std::ranges::range_value_t<Range>>());
    return shape.empty() ? tensor : tensor.reshape(std::move(shape));
  }

  /// A contiguous copy. It waits until the copy is made.
  Tensor to(DType type) const { return copy_of(*this, type).to(device); }
  /// This tensor if it is on `target`, or else a copy there.
  Tensor to(Device target) const;

  // Views that share the bytes.
  Tensor reshape(Shape new_shape) const;
  Tensor slice(int axis, int64_t begin, int64_t end) const { return {TensorView::slice(axis, begin, end), owner_}; }
  Tensor transpose(int first, int second) const { return {TensorView::transpose(first, second), owner_}; }

  /// The elements in row-major order, converted to `T`.
  template <class T>
  std::vector<T> values() const {
    const Tensor host = copy_of(*this, dtype_of<T>());
    return {host.span<T>().begin(), host.span<T>().end()};
  }

 private:
  std::shared_ptr<const void> owner_;
};

}  // namespace weft
