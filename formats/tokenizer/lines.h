// Reads the text files that list a token or a merge on each line.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "weft/formats/mapped_file.h"
#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

/// Calls `visit` on each line, less its line ending. An Error that it throws gets the file's name and the line's
/// number.
template <class Visit>
void for_each_line(const std::filesystem::path& path, Visit visit) {
  const MappedFile file(path);
  size_t number = 0;
  try {
    for (std::string_view rest = file.bytes(); !rest.empty();) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      ++number;
      require_utf8(line);
      visit(line);
    }
  } catch (const Error& error) {
    fail("{}:{}: {}", path, number, error.what());
  }
}

inline bool is_count(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

}  // namespace weft::tokenizing
