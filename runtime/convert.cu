// Copies between device tensors of any strides and types. A thread owns one element, or 16 bytes where it can.
#include "weft/runtime/error.h"
#include "weft/runtime/launch.cuh"

namespace weft::cuda {
namespace {

/// The axes of a copy, innermost first, with those merged that run on from each other in both tensors.
struct Axes {
  static constexpr int limit = 8;
  int rank = 0;
  int64_t size[limit], from[limit], to[limit];

  Axes(const TensorView& source, const TensorView& target) {
    for (int axis = source.shape.rank() - 1; axis >= 0; --axis)
      if (source.shape[axis] > 1) append(source.shape[axis], source.strides[axis], target.strides[axis]);
    if (rank == 0) append(1, 1, 1);
  }

  void append(int64_t count, int64_t from_stride, int64_t to_stride) {
    if (const int last = rank - 1;
        rank && from_stride == from[last] * size[last] && to_stride == to[last] * size[last]) {
      size[last] *= count;
      return;
    }
    if (rank == limit) throw Error("copy: a tensor on the GPU has more than 8 independent axes");
    size[rank] = count, from[rank] = from_stride, to[rank] = to_stride;
    ++rank;
  }

  /// Makes each run of `count` adjacent elements one element, if the layout allows.
  bool group(int64_t count) {
    if (from[0] != 1 || to[0] != 1 || size[0] % count) return false;
    for (int axis = 1; axis < rank; ++axis)
      if (from[axis] % count || to[axis] % count) return false;
    size[0] /= count;
    for (int axis = 1; axis < rank; ++axis) from[axis] /= count, to[axis] /= count;
    return true;
  }
};

template <class From, class To>
struct CopyElement {
  const From* from;
  To* to;
  Axes axes;

  __device__ void operator()(int64_t index) const {
    int64_t source = 0, target = 0;
#pragma unroll
    for (int axis = 0; axis < Axes::limit; ++axis) {
      if (axis + 1 == axes.rank) {
        source += index * axes.from[axis], target += index * axes.to[axis];
        break;
      }
      const int64_t outer = index / axes.size[axis], inner = index - outer * axes.size[axis];
      source += inner * axes.from[axis], target += inner * axes.to[axis];
      index = outer;
    }
    if constexpr (std::is_same_v<From, To>) {
      to[target] = from[source];
    } else if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
      to[target] = static_cast<To>(from[source]);
    } else {
      to[target] = static_cast<To>(static_cast<float>(from[source]));
    }
  }
};

template <class From, class To>
void copy_elements(const Context& context, const void* from, void* to, const Axes& axes, int64_t count) {
  launch_each(context, count, CopyElement<From, To>{static_cast<const From*>(from), static_cast<To*>(to), axes});
}

/// Four adjacent floats of a tensor that has no gaps.
template <class From, class To>
struct ConvertFour {
  template <class T>
  struct alignas(4 * sizeof(T)) Four {
    T elements[4];
  };

  const void* from;
  void* to;

  __device__ void operator()(int64_t index) const {
    const Four<From> source = static_cast<const Four<From>*>(from)[index];
    Four<To> target;
    for (int i = 0; i < 4; ++i) target.elements[i] = static_cast<To>(static_cast<float>(source.elements[i]));
    static_cast<Four<To>*>(to)[index] = target;
  }
};

template <class Visitor>
void visit_type(DType dtype, const Visitor& visitor) {
  if (dtype == i32) return visitor(int32_t{});
  if (dtype != f32 && dtype != f16 && dtype != bf16)
    throw Error("copy: a tensor on the GPU must hold f32, f16, bf16 or i32, not " + to_string(dtype));
  visit_float(dtype, visitor);
}

}  // namespace

void convert(const TensorView& from, const TensorView& to, const Context& context) {
  Axes axes(from, to);
  const int64_t count = from.elements(), per_chunk = sizeof(uint4) / size_of(from.dtype);
  const bool aligned =
      (reinterpret_cast<uintptr_t>(from.data) | reinterpret_cast<uintptr_t>(to.data)) % sizeof(uint4) == 0;
  if (from.dtype == to.dtype && aligned && axes.group(per_chunk))
    return copy_elements<uint4, uint4>(context, from.data, to.data, axes, count / per_chunk);
  if (is_float(from.dtype) && is_float(to.dtype) && from.dtype != DType::f64 && to.dtype != DType::f64 && aligned &&
      axes.rank == 1 && axes.group(4))
    return visit_float(from.dtype, [&]<class From>(From) {
      visit_float(to.dtype, [&]<class To>(To) {
        launch_each(context, count / 4, ConvertFour<From, To>{from.data, to.data});
      });
    });
  visit_type(from.dtype, [&]<class From>(From) {
    visit_type(to.dtype, [&]<class To>(To) { copy_elements<From, To>(context, from.data, to.data, axes, count); });
  });
}

}  // namespace weft::cuda
