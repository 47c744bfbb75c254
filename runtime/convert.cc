// Copies between host tensors of any layout and type.
#include <Eigen/Core>
#include <cstring>
#include <limits>

#include "weft/runtime/convert_kernels.h"
#include "weft/runtime/require.h"
#include "weft/runtime/tensor_view.h"
#include "weft/runtime/thread_pool.h"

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

/// The type, if it is one of the floats that vector kernels convert.
template <class T>
constexpr std::optional<DType> vector_type = std::is_same_v<T, float>             ? f32
                                             : std::is_same_v<T, Eigen::half>     ? f16
                                             : std::is_same_v<T, Eigen::bfloat16> ? bf16
                                                                                  : std::optional<DType>();

template <class From, class To>
void convert_run(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count) {
  if (from_step == sizeof(From) && to_step == sizeof(To)) {
    if constexpr (std::is_same_v<From, To>) {
      std::memcpy(to, from, count * sizeof(To));
      return;
    } else if constexpr (vector_type<From> && vector_type<To>) {
      return dispatched<ConvertKernels>().convert(from, *vector_type<From>, to, *vector_type<To>, count);
    }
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

ConvertRun converter(DType from, DType to) {
  return visit_type(
      from, [&]<class From>(From) { return visit_type(to, []<class To>(To) { return &convert_run<From, To>; }); });
}

/// Calls `body(begin, end)` over `count` items of `size` elements each, on the pool if there is one.
template <class Body>
void in_pieces(ThreadPool* pool, int64_t count, int64_t size, const Body& body) {
  constexpr int64_t piece = 1 << 16;
  if (pool) return pool->for_ranges(count, ceil_div(piece, size), body);
  body(0, count);
}

struct StridedCopy {
  const TensorView &from, &to;
  ConvertRun run = converter(from.dtype, to.dtype);
  int64_t from_size = size_of(from.dtype), to_size = size_of(to.dtype);

  /// Copies indices `begin` to `end` of `axis`. The offsets are in elements.
  void copy(int axis, int64_t begin, int64_t end, int64_t source, int64_t target) const {
    const int64_t from_step = from.strides[axis], to_step = to.strides[axis];
    if (axis + 1 == from.shape.rank()) {
      run(static_cast<const std::byte*>(from.data) + (source + begin * from_step) * from_size, from_step * from_size,
          static_cast<std::byte*>(to.data) + (target + begin * to_step) * to_size, to_step * to_size, end - begin);
      return;
    }
    // A transposed matrix goes in narrow strips, so that each cache line that is read serves several rows.
    const int64_t inner = from.shape[axis + 1];
    const int64_t strip = axis + 2 == from.shape.rank() && from.strides.back() > 1 ? 16 : inner;
    for (int64_t first = 0; first < inner; first += strip)
      for (int64_t i = begin; i < end; ++i)
        copy(axis + 1, first, std::min(first + strip, inner), source + i * from_step, target + i * to_step);
  }
};

}  // namespace

void convert(const void* from, DType from_type, void* to, DType to_type, int64_t count, ThreadPool* pool) {
  if (count == 0) return;
  const ConvertRun run = converter(from_type, to_type);
  const int64_t from_size = size_of(from_type), to_size = size_of(to_type);
  in_pieces(pool, count, 1, [&](int64_t begin, int64_t end) {
    run(static_cast<const std::byte*>(from) + begin * from_size, from_size,
        static_cast<std::byte*>(to) + begin * to_size, to_size, end - begin);
  });
}

void convert(const TensorView& from, const TensorView& to, ThreadPool* pool) {
  require(from.shape == to.shape, "convert: shapes {} and {} differ", from.shape, to.shape);
  require(!from.device.is_cuda() && !to.device.is_cuda(), "convert: both tensors must be on the CPU");
  if (from.contiguous() && to.contiguous())
    return convert(from.data, from.dtype, to.data, to.dtype, from.elements(), pool);
  const StridedCopy strided{from, to};
  in_pieces(pool, from.shape[0], from.elements() / from.shape[0],
            [&](int64_t begin, int64_t end) { strided.copy(0, begin, end, 0, 0); });
}

}  // namespace weft
