// Reads the text files that list a token or a merge on each line.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "weft/formats/tokenizer/tokenizer_file.h"
#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

/// Calls `visit` on each line, less its ending: LF, CRLF, or CR in a file with no LF. A byte order mark and empty lines
/// at the end are left out, and an empty file is an error. An Error that `visit` throws gets the file's name and the
/// line's number.
template <class Visit>
void for_each_line(const std::filesystem::path& path, Visit visit) {
  constexpr std::string_view byte_order_mark = "\uFEFF";
  const TokenizerFile file(path);
  std::string_view rest = file.bytes();
  if (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
  rest = rest.substr(0, rest.find_last_not_of("\r\n") + 1);
  require(!rest.empty(), "{}: is empty", path);
  const char ending = rest.find('\n') == rest.npos ? '\r' : '\n';
  size_t number = 0;
  try {
    while (!rest.empty()) {
      std::string_view line = rest.substr(0, rest.find(ending));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      while (line.ends_with('\r')) line.remove_suffix(1);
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
