// JSON parsing and typed access, whose only exception is an Error that says where the fault is.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "weft/formats/json_fwd.h"
#include "weft/runtime/require.h"

// nlohmann ends the process if memory runs out while it frees a value, or compares one with a text. These need none.

template <>
inline void weft::Json::json_value::destroy(value_t kind) {
  if (kind == value_t::object) delete object;
  if (kind == value_t::array) delete array;
  if (kind == value_t::string) delete string;
  if (kind == value_t::binary) delete binary;
}

namespace weft::own_json {

template <class T, class Enabled>
struct Serializer : nlohmann::adl_serializer<T, Enabled> {};

inline bool operator==(const Json& value, const char* text) {
  return value.is_string() && value.get_ref<const std::string&>() == text;
}

}  // namespace weft::own_json

namespace weft {

/// Deeper nesting is refused, so that code may recurse over any parsed value.
inline constexpr int max_json_depth = 100;

/// Also takes the bare NaN, Infinity and -Infinity that Python writes. NaN becomes null, and the infinities the
/// largest doubles.
Json parse_json(std::string_view text);
Json read_json(const std::filesystem::path& path);
/// Atomically, indented, and in place of any older file.
void write_json(const std::filesystem::path& path, const Json& value);

/// `value` as JSON text, shortened to fit in a message.
std::string excerpt(const Json& value);

/// The value under `key`, or nullptr if that is absent or null. Throws if `object` is no object.
const Json* find_field(const Json& object, std::string_view key);

/// `value` as a bool, an integer, a float, a std::string, or a std::vector of such.
template <class T>
T as(const Json& value) {
  const auto expect = [&](bool holds, std::string_view kind) {
    if (!holds) fail("expected {}, but found {}", kind, excerpt(value));
  };
  if constexpr (std::is_same_v<T, bool>) {
    expect(value.is_boolean(), "true or false");
    return value.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    expect(value.is_number_integer(), "an integer");
    if (!(value.is_number_unsigned() ? std::in_range<T>(value.get<uint64_t>())
                                     : std::in_range<T>(value.get<int64_t>())))
      fail("{} is out of range", excerpt(value));
    return value.get<T>();
  } else if constexpr (std::is_floating_point_v<T>) {
    expect(value.is_number(), "a number");
    return value.get<T>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    expect(value.is_string(), "a string");
    return value.get_ref<const std::string&>();
  } else {
    expect(value.is_array(), "a list");
    T items;
    items.reserve(value.size());
    for (const Json& item : value) items.push_back(as<typename T::value_type>(item));
    return items;
  }
}

/// The value under `key`, which must be there.
const Json& field(const Json& object, std::string_view key);

template <class T>
T field(const Json& object, std::string_view key) {
  const Json& value = field(object, key);
  return within(key, [&] { return as<T>(value); });
}

/// Nothing if `key` is absent or null.
template <class T>
std::optional<T> optional_field(const Json& object, std::string_view key) {
  return find_field(object, key) ? std::optional(field<T>(object, key)) : std::nullopt;
}

template <class T>
T field_or(const Json& object, std::string_view key, T fallback) {
  return optional_field<T>(object, key).value_or(std::move(fallback));
}

}  // namespace weft
