// A text file of numbers in columns, as spreadsheets, pandas and NumPy write one.
#pragma once

#include "weft/formats/decimal.h"
#include "weft/formats/line_reader.h"
#include "weft/formats/table.h"

namespace weft {

/// The delimiter is that of the first row: a tab, a semicolon, a comma, a bar, or else spaces. Titles above the header,
/// empty rows, and lines that start with # are passed over. Errors start with the file and the line.
class NumberTable {
 public:
  explicit NumberTable(const std::filesystem::path& path);

  /// The columns' names in lower case, or none.
  const std::vector<std::string>& header() const { return header_; }
  /// 0 if there is no row.
  size_t width() const { return width_; }

  /// Moves to the next row, and returns whether there is one. At the end, throws if a `number` may have been thousands.
  bool next();
  /// A cell of that row, which must be finite. A comma in it is a decimal mark.
  double number(size_t column);
  /// The same for a whole number from 0 that an i32 holds.
  int32_t index(size_t column) const;
  /// "FILE:LINE" of that row.
  std::string place() const;

 private:
  /// Without padding, and without the empty cells at the end. None if a quote is out of place.
  std::vector<std::string> cells_of(std::string_view text, int64_t line) const;
  void find_header(const std::vector<Line>& above);
  std::string_view cell(size_t column) const;
  double finite_number(size_t column) const;

  LineReader lines_;
  char delimiter_ = ',';
  size_t width_ = 0;
  std::vector<std::string> header_, cells_;
  int64_t line_ = 0;
  DecimalMarks marks_;
};

}  // namespace weft
