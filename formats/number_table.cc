// The first row of numbers decides the delimiter and the width. The line above it may then prove to be a header.
#include "weft/formats/number_table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "weft/formats/ascii.h"
#include "weft/formats/json.h"

namespace weft {
namespace {

using Cells = std::vector<std::string>;

constexpr size_t max_title_lines = 100;

/// A spreadsheet's errors, such as #N/A, #REF! and #NAME?, start with that sign too.
bool is_comment(std::string_view line) {
  line = trim(line);
  if (!line.starts_with('#')) return false;
  const std::string_view word = line.substr(0, line.find_first_of(" \t,;|"));
  return word != "#N/A" && !word.ends_with('!') && !word.ends_with('?');
}

bool is_empty_row(std::string_view line) { return trim(line, " \t,;|\"").empty(); }

std::optional<double> number_in(std::string_view cell) {
  if (cell.find(',') != cell.npos) {
    std::string with_point(cell);
    std::ranges::replace(with_point, ',', '.');
    return number_in(with_point);
  }
  if (cell.starts_with('+')) cell.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  return error == std::errc() && end == cell.end() ? std::optional(value) : std::nullopt;
}

bool is_number(std::string_view cell) { return number_in(cell).has_value(); }

char delimiter_of(std::string_view line) {
  for (const char delimiter : {'\t', ';', ',', '|'})
    if (line.find(delimiter) != line.npos) return delimiter;
  return ' ';
}

/// Without padding, and without the empty cells at the end. None if a quote is out of place.
Cells cells_of(std::string_view line, char delimiter) {
  RowSplitter row(delimiter);
  if (row.add_line(line) != RowSplitter::State::complete) return {};
  Cells cells = std::move(row.cells());
  for (std::string& cell : cells)
    if (const std::string_view bare = trim(cell); bare.size() < cell.size()) cell = std::string(bare);
  if (delimiter == ' ') std::erase(cells, "");
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

/// pandas names columns 0, 1, 2 and so on. A bare `0,1` is more likely an edge.
bool counts_columns(const Cells& cells) {
  const auto first = std::ranges::find(cells, "0");
  if (cells.size() < 3 || std::any_of(cells.begin(), first, is_number)) return false;
  return std::all_of(first, cells.end(),
                     [&](const std::string& cell) { return cell == std::to_string(&cell - &*first); });
}

bool is_row(const Cells& cells, char delimiter) {
  if (cells.empty() || (delimiter == ' ' && !is_number(cells[0]))) return false;
  return std::ranges::count_if(cells, is_number) >= std::min<int64_t>(2, std::ssize(cells));
}

}  // namespace

NumberTable::NumberTable(const std::filesystem::path& path) : lines_(path, true) {
  std::vector<Line> above;
  bool has_counted = false;
  while (std::optional<Line> line = lines_.next(true)) {
    if (is_empty_row(line->text)) continue;
    delimiter_ = delimiter_of(line->text);
    const Cells cells = cells_of(line->text, delimiter_);
    if (!is_comment(line->text) && is_row(cells, delimiter_) &&
        (!counts_columns(cells) || std::exchange(has_counted, true))) {
      width_ = cells.size();
      lines_.put_back(std::move(*line));
      break;
    }
    require(above.size() < max_title_lines, "{}: its first {} lines hold no row of numbers", path, max_title_lines);
    above.push_back(std::move(*line));
  }
  require(width_ > 0 || above.size() <= 1, "{}: holds no row of numbers", path);
  if (width_ > 0) find_header(above);
}

void NumberTable::find_header(const std::vector<Line>& above) {
  for (const Line& line : above) {
    const Cells cells = cells_of(is_comment(line.text) ? trim(line.text, " #") : line.text, delimiter_);
    const bool has_numbers = std::ranges::any_of(cells, is_number) && !counts_columns(cells);
    // Passing over a row with a fault in it would lose an edge, or give each node the features of the next.
    require(!has_numbers || is_comment(line.text) || (delimiter_ == ' ' && !is_number(cells[0])),
            "{}:{}: expected a header or a row of {} numbers, but found {}", lines_.name(), line.number, width_,
            excerpt(line.text));
    if (has_numbers || cells.size() < width_ || (cells.size() > width_ && (delimiter_ == ' ' || is_comment(line.text))))
      continue;
    header_ = cells;
  }
  for (std::string& name : header_) name = ascii_lower(name);
  width_ = std::max(width_, header_.size());
}

bool NumberTable::next() {
  while (const std::optional<Line> line = lines_.next(true)) {
    if (is_empty_row(line->text) || is_comment(line->text)) continue;
    line_ = line->number;
    cells_ = cells_of(line->text, delimiter_);
    if (cells_.empty()) fail("{}: a quote is out of place", place());
    if (cells_.size() > width_)
      fail("{}: the row has {} cells, but the table has {} columns", place(), cells_.size(), width_);
    cells_.resize(width_);
    return true;
  }
  return false;
}

double NumberTable::number(size_t column) const {
  const std::string& cell = cells_.at(column);
  const std::optional<double> value = number_in(cell);
  if (!value || !std::isfinite(*value))
    fail("{}: column {} should hold a finite number, but {}", place(), column + 1,
         cell.empty() ? "is empty" : "has " + excerpt(cell));
  return *value;
}

int32_t NumberTable::index(size_t column) const {
  const double value = number(column);
  const std::string& cell = cells_[column];
  const bool may_be_thousands = cell.size() > 4 && (cell.ends_with(".000") || cell.ends_with(",000"));
  if (value < 0 || value >= std::numeric_limits<int32_t>::max() || value != std::floor(value) || may_be_thousands)
    fail("{}: column {} should hold a plain whole number from 0 up, but has {}", place(), column + 1, excerpt(cell));
  return static_cast<int32_t>(value);
}

std::string NumberTable::place() const { return fmt::format("{}:{}", lines_.name(), line_); }

}  // namespace weft
