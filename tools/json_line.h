// Writes the JSON objects that are the command's results. A float has the fewest digits that tell it from all others.
#pragma once

#include <fmt/compile.h>

#include <cmath>
#include <iterator>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>

namespace weft::tools {

class JsonLine {
 public:
  /// `value` is a bool, a number, a text, nullptr, another JsonLine, or a range of such.
  template <class T>
  JsonLine& add(std::string_view key, const T& value) {
    if (!members_.empty()) members_ += ", ";
    write(key);
    members_ += ": ";
    write(value);
    return *this;
  }

  std::string text() const { return '{' + members_ + '}'; }

  /// A value that stands in no object.
  template <class T>
  static std::string text_of(const T& value) {
    JsonLine line;
    line.write(value);
    return line.members_;
  }

 private:
  void write_string(std::string_view text);
  void write(std::nullptr_t) { members_ += "null"; }

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      write_string(value);
    } else if constexpr (std::is_same_v<T, JsonLine>) {
      members_ += value.text();
    } else if constexpr (std::ranges::range<T>) {
      members_ += '[';
      for (bool first = true; const auto& item : value) {
        if (!std::exchange(first, false)) members_ += ", ";
        write(item);
      }
      members_ += ']';
    } else if (std::isfinite(value)) {
      fmt::format_to(std::back_inserter(members_), FMT_COMPILE("{}"), value);
    } else {
      write(nullptr);
    }
  }

  std::string members_;
};

}  // namespace weft::tools
