// Reads the values of options from text.
#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/runtime/require.h"

namespace weft::tools {

/// The parts between separators; none for an empty text.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0, end = 0; end != text.size(); begin = end + 1) {
    end = std::min(text.find(separator, begin), text.size());
    parts.push_back(text.substr(begin, end - begin));
  }
  return parts;
}

/// The value that `text` names.
template <class T>
T choose(std::string_view text, std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::vector<std::string_view> names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names.push_back(name);
  }
  fail("expected one of {}, but found '{}'", fmt::join(names, ", "), text);
}

struct SingleValue {
  static constexpr bool is_flag = false, repeats = false;
};

/// How an option of type `T` is shown and read. This one is for numbers.
template <class T>
struct Value : SingleValue {
  static std::string name() { return std::is_integral_v<T> ? "N" : "X"; }

  static void read(std::string_view text, T& target) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), target);
    require(error != std::errc::result_out_of_range, "{} is out of range", text);
    require(error == std::errc() && end == text.end() && std::isfinite(target), "expected {}, but found '{}'",
            std::is_unsigned_v<T>   ? "a whole number from 0 up"
            : std::is_integral_v<T> ? "a whole number"
                                    : "a number",
            text);
  }
};

template <>
struct Value<bool> : SingleValue {
  static constexpr bool is_flag = true;
  static std::string name() { return ""; }

  static void read(std::string_view text, bool& target) {
    target = choose<bool>(text, {{"true", true}, {"false", false}});
  }
};

template <>
struct Value<std::string> : SingleValue {
  static std::string name() { return "TEXT"; }
  static void read(std::string_view text, std::string& target) { target = text; }
};

template <class T>
struct Value<std::optional<T>> : Value<T> {
  static void read(std::string_view text, std::optional<T>& target) {
    Value<T>::read(text, target ? *target : target.emplace());
  }
};

/// Token ids, with commas between them.
template <>
struct Value<std::vector<int32_t>> : SingleValue {
  static std::string name() { return "ID,..."; }

  static void read(std::string_view text, std::vector<int32_t>& target) {
    for (const std::string_view part : split(text, ',')) Value<int32_t>::read(part, target.emplace_back());
  }
};

/// Each use of the option adds an item.
template <class T>
struct Value<std::vector<T>> : SingleValue {
  static constexpr bool repeats = true;
  static std::string name() { return Value<T>::name(); }
  static void read(std::string_view text, std::vector<T>& target) { Value<T>::read(text, target.emplace_back()); }
};

}  // namespace weft::tools
