// The cells of one row of CSV or TSV.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

inline constexpr size_t max_columns = 1'000'000;

/// Splits a row, which takes several lines if a quoted cell does. Quotes are those of RFC 4180.
class RowSplitter {
 public:
  enum class State {
    complete,
    open_quote,   ///< The row goes on in the next line.
    stray_quote,  ///< Text follows a closing quote.
    too_wide,     ///< It has more than `max_columns` cells.
  };

  /// Without `quoting`, a quote is a character like any other.
  explicit RowSplitter(char delimiter = ',', bool quoting = true) : delimiter_(delimiter), quoting_(quoting) {}

  State add_line(std::string_view line);
  std::vector<std::string>& cells() { return cells_; }

 private:
  /// Moves quoted text from `line` to the last cell. False if the line ends before the closing quote.
  bool take_quoted(std::string_view& line);

  char delimiter_;
  bool quoting_, quoted_ = false;
  std::vector<std::string> cells_;
};

}  // namespace weft
