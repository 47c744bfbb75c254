// The first row of numbers decides the delimiter and the width. The line above it may then prove to be a header.
#include "weft/formats/number_table.h"

#include <algorithm>
#include <cmath>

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

bool is_number(std::string_view cell) { return local_number_in(cell).has_value(); }

char delimiter_of(std::string_view line) {
  for (const char delimiter : {'\t', ';', ',', '|'})
    if (line.find(delimiter) != line.npos) return delimiter;
  return ' ';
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

Cells NumberTable::cells_of(std::string_view text, int64_t line) const {
  RowSplitter row(delimiter_);
  const RowSplitter::State state = row.add_line(text);
  if (state == RowSplitter::State::too_wide)
    fail("{}:{}: the table has more than {} columns", lines_.name(), line, max_columns);
  if (state != RowSplitter::State::complete) return {};
  Cells cells = std::move(row.cells());
  for (std::string& cell : cells)
    if (const std::string_view bare = trim(cell); bare.size() < cell.size()) cell = std::string(bare);
  if (delimiter_ == ' ') std::erase(cells, "");
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

NumberTable::NumberTable(const std::filesystem::path& path) : lines_(path, true) {
  std::vector<Line> above;
  bool has_counted = false;
  while (std::optional<Line> line = lines_.next(true)) {
    if (is_empty_row(line->text)) continue;
    delimiter_ = delimiter_of(line->text);
    const Cells cells = cells_of(line->text, line->number);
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
    const Cells cells = cells_of(is_comment(line.text) ? trim(line.text, " #") : line.text, line.number);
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
    cells_ = cells_of(line->text, line_);
    if (cells_.empty()) fail("{}: a quote is out of place", place());
    if (cells_.size() > width_)
      fail("{}: the row has {} cells, but the table has {} columns", place(), cells_.size(), width_);
    return true;
  }
  marks_.require_evident(lines_.name(), delimiter_ == ';');
  return false;
}

std::string_view NumberTable::cell(size_t column) const {
  return column < cells_.size() ? std::string_view(cells_[column]) : "";
}

double NumberTable::finite_number(size_t column) const {
  const std::optional<double> value = local_number_in(cell(column));
  if (!value || !std::isfinite(*value))
    fail("{}: column {} should hold a finite number, but {}", place(), column + 1,
         cell(column).empty() ? "is empty" : "has " + excerpt(cell(column)));
  return *value;
}

double NumberTable::number(size_t column) {
  marks_.notice(cell(column), line_);
  return finite_number(column);
}

int32_t NumberTable::index(size_t column) const {
  const double value = finite_number(column);
  if (value < 0 || value >= INT32_MAX || value != std::floor(value) || may_group_thousands(cell(column)))
    fail("{}: column {} should hold a plain whole number from 0 up, but has {}", place(), column + 1,
         excerpt(cell(column)));
  return static_cast<int32_t>(value);
}

std::string NumberTable::place() const { return fmt::format("{}:{}", lines_.name(), line_); }

}  // namespace weft
