// Copies between host tensors of any layout and type.
#include <Eigen/Core>
#include <cstring>
#include <limits>

#include "weft/runtime/require.h"
#include "weft/runtime/tensor_view.h"

namespace weft {
namespace {

/// Converts `count` elements that lie the given numbers of bytes apart.
using ConvertRun = void (*)(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count);

template <class To, class From>
To cast(From value) {
  if constexpr (std::is_same_v<From, To>) {
    return value;
  } else if constexpr (std::is_integral_v<To>) {
    const auto wide = static_cast<double>(value);
    if (!(wide >= std::numeric_limits<To>::min() && wide < static_cast<double>(std::numeric_limits<To>::max()) + 1))
      fail("the value {} does not fit its integer type", wide);
    return static_cast<To>(wide);
  } else if constexpr (std::is_same_v<To, double>) {
    return static_cast<double>(value);
  } else {
    return static_cast<To>(static_cast<float>(value));
  }
}

template <class From, class To>
void convert_run(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count) {
  if (std::is_same_v<From, To> && from_step == sizeof(From) && to_step == sizeof(To)) {
    std::memcpy(to, from, count * sizeof(To));
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(static_cast<void*>(&value), from + i * from_step, sizeof value);
    const To converted = cast<To>(value);
    std::memcpy(to + i * to_step, &converted, sizeof converted);
  }
}

template <class Visitor>
ConvertRun visit_type(DType type, Visitor visitor) {
  switch (type) {
    case DType::f32: return visitor(float{});
    case DType::f16: return visitor(Eigen::half{});
    case DType::bf16: return visitor(Eigen::bfloat16{});
    case DType::f64: return visitor(double{});
    case DType::i64: return visitor(int64_t{});
    case DType::i32: return visitor(int32_t{});
    case DType::i16: return visitor(int16_t{});
    case DType::i8: return visitor(int8_t{});
    default: return visitor(uint8_t{});
  }
}

void convert_axes(ConvertRun run, const TensorView& from, const TensorView& to, int axis, const std::byte* source,
                  std::byte* target) {
  const int64_t from_step = from.strides[axis] * size_of(from.dtype), to_step = to.strides[axis] * size_of(to.dtype);
  const int64_t count = from.shape[axis];
  if (axis + 1 == from.shape.rank()) return run(source, from_step, target, to_step, count);
  for (int64_t i = 0; i < count; ++i)
    convert_axes(run, from, to, axis + 1, source + i * from_step, target + i * to_step);
}

/// Goes through a transposed matrix in strips, so that the cache lines that it reads are used more than once.
void convert_strips(ConvertRun run, const TensorView& from, const TensorView& to) {
  constexpr int64_t strip = 32;
  for (int64_t column = 0; column < from.width(); column += strip) {
    const int64_t end = std::min(column + strip, from.width());
    const TensorView source = from.slice(1, column, end), target = to.slice(1, column, end);
    convert_axes(run, source, target, 0, static_cast<std::byte*>(source.data), static_cast<std::byte*>(target.data));
  }
}

}  // namespace

void convert(const TensorView& from, const TensorView& to) {
  require(from.shape == to.shape, "convert: shapes {} and {} differ", from.shape, to.shape);
  require(!from.device.is_cuda() && !to.device.is_cuda(), "convert: both tensors must be on the CPU");
  if (from.elements() == 0) return;
  const ConvertRun run = visit_type(from.dtype, [&]<class From>(From) {
    return visit_type(to.dtype, []<class To>(To) { return &convert_run<From, To>; });
  });
  const auto* source = static_cast<const std::byte*>(from.data);
  auto* target = static_cast<std::byte*>(to.data);
  if (from.contiguous() && to.contiguous()) {
    run(source, size_of(from.dtype), target, size_of(to.dtype), from.elements());
  } else if (from.shape.rank() == 2 && from.strides[1] > 1) {
    convert_strips(run, from, to);
  } else {
    convert_axes(run, from, to, 0, source, target);
  }
}

}  // namespace weft
