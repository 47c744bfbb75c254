// Copies between device tensors of any strides and types. A thread owns one element, or a short run where it can.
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

template <class T, int Size>
struct alignas(Size * sizeof(T)) Run {
  T elements[Size];
};

/// `axes` count in runs of `Size` elements.
template <class From, class To, int Size>
struct CopyRun {
  const void* from;
  void* to;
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
    const Run<From, Size> run = static_cast<const Run<From, Size>*>(from)[source];
    Run<To, Size> converted;
    for (int i = 0; i < Size; ++i)
      converted.elements[i] =
          static_cast<To>(static_cast<std::conditional_t<std::is_same_v<From, To>, To, float>>(run.elements[i]));
    static_cast<Run<To, Size>*>(to)[target] = converted;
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
  constexpr int run = 8;
  const auto is_aligned = [](const TensorView& view) {
    return reinterpret_cast<uintptr_t>(view.data) % (run * size_of(view.dtype)) == 0;
  };
  const bool in_runs = is_aligned(from) && is_aligned(to) && axes.group(run);
  visit_type(from.dtype, [&]<class From>(From) {
    visit_type(to.dtype, [&]<class To>(To) {
      if (in_runs) return launch_each(context, from.elements() / run, CopyRun<From, To, run>{from.data, to.data, axes});
      launch_each(context, from.elements(), CopyRun<From, To, 1>{from.data, to.data, axes});
    });
  });
}

}  // namespace weft::cuda
