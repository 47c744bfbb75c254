// Letter case and padding in the names that protocols and file headers use.
#pragma once

#include <string>
#include <string_view>

namespace weft {

inline std::string_view trim(std::string_view text, std::string_view padding = " \t\r\n") {
  const size_t start = text.find_first_not_of(padding);
  return start == text.npos ? "" : text.substr(start, text.find_last_not_of(padding) + 1 - start);
}

inline std::string ascii_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower)
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  return lower;
}

}  // namespace weft
