// The types of a tensor's elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace weft {

/// Graphs compute with the first four. The others occur in files, and are converted on the way in.
enum class DType : uint8_t { f32, f16, bf16, i32, f64, i64, i16, i8, u8, boolean };

inline constexpr DType f32 = DType::f32, f16 = DType::f16, bf16 = DType::bf16, i32 = DType::i32, i64 = DType::i64;

/// Bytes per element.
size_t size_of(DType type);
constexpr bool is_float(DType type) { return type == f32 || type == f16 || type == bf16 || type == DType::f64; }

std::string to_string(DType type);
DType parse_dtype(std::string_view name);

template <class T>
constexpr DType dtype_of() {
  using U = std::remove_const_t<T>;
  if (std::is_same_v<U, float>) return f32;
  if (std::is_same_v<U, double>) return DType::f64;
  static_assert(std::is_floating_point_v<U> || std::is_same_v<U, int32_t> || std::is_same_v<U, int64_t> ||
                std::is_same_v<U, uint8_t>);
  return sizeof(U) == 8 ? i64 : sizeof(U) == 4 ? i32 : DType::u8;
}

}  // namespace weft
