// Checks that throw an Error with a formatted message. For Weft's own sources: public headers stay free of fmt.
#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <string>
#include <utility>

#include "weft/runtime/error.h"

namespace weft {

namespace printing {

// Ties with fmt's own catch-all `to_string`, so that only an overload for the very type is found.
template <class T>
void to_string(const T&) = delete;

/// A type that has a `to_string` beside it, and so can stand in a message.
template <class T>
concept Printable = requires(const T& value) {
  { to_string(value) } -> std::same_as<std::string>;
};

}  // namespace printing

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

template <class Condition, class... Args>
void require(const Condition& holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail(message, std::forward<Args>(args)...);
}

/// Calls `body`, and puts `place` (a file, a layer) in front of the message of any Error that it throws.
template <class Body>
decltype(auto) within(std::string_view place, Body&& body) {
  try {
    return body();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    if (place.empty()) throw;
    fail("{}: {}", place, error.what());
  }
}

}  // namespace weft

template <weft::printing::Printable T>
struct fmt::formatter<T> : fmt::formatter<std::string_view> {
  auto format(const T& value, format_context& context) const {
    return formatter<std::string_view>::format(to_string(value), context);
  }
};

template <>
struct fmt::formatter<std::filesystem::path> : fmt::formatter<std::string_view> {
  auto format(const std::filesystem::path& path, format_context& context) const {
    return formatter<std::string_view>::format(path.native(), context);
  }
};
