// A typed, strided window on memory that someone else owns.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "weft/runtime/device.h"
#include "weft/runtime/dtype.h"
#include "weft/runtime/shape.h"

namespace weft {

class ThreadPool;

struct TensorView {
  void* data = nullptr;  ///< A view of a mapped file may be read-only and unaligned.
  DType dtype = f32;
  Shape shape;
  Device device;
  Strides strides = row_major_strides(shape);

  int64_t elements() const { return shape.elements(); }
  size_t bytes() const { return elements() * size_of(dtype); }
  bool contiguous() const { return is_row_major(shape, strides); }

  /// The size of the last dimension, and the product of the others.
  int64_t width() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const { return width() ? elements() / width() : 0; }
  /// The distance between rows, if all lie evenly apart and each is contiguous. Rows that repeat are 0 apart.
  std::optional<int64_t> row_stride() const;

  /// The elements from `begin` to `end` along `axis`.
  TensorView slice(int axis, int64_t begin, int64_t end) const;
  TensorView transpose(int first, int second) const;

  /// The elements of a contiguous host tensor of type `T`. Throws for any other tensor.
  template <class T>
  std::span<T> span() const {
    require_host_array(dtype_of<T>());
    return {static_cast<T*>(data), static_cast<size_t>(elements())};
  }

 private:
  void require_host_array(DType expected) const;
};

/// A view of `values`, by default in one dimension.
template <class Range>
TensorView view_of(Range& values, Shape shape = {}) {
  const std::span span(values);
  using T = typename decltype(span)::value_type;
  return {const_cast<T*>(span.data()), dtype_of<T>(), shape.empty() ? Shape{std::ssize(span)} : std::move(shape)};
}

/// Copies between host tensors of one shape, with any strides, alignment and types. Floats round to nearest; an
/// integer that does not fit is an error.
void convert(const TensorView& from, const TensorView& to, ThreadPool* pool = nullptr);
/// The same for `count` adjacent elements.
void convert(const void* from, DType from_type, void* to, DType to_type, int64_t count, ThreadPool* pool = nullptr);

}  // namespace weft
