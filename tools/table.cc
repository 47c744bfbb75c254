// Pads cells, and shortens the paths of layers.
#include "weft/tools/table.h"

#include <algorithm>

#include "weft/formats/markup.h"
#include "weft/tools/values.h"

namespace weft::tools {
namespace {

bool is_number(std::string_view part) { return !part.empty() && part.find_first_not_of("0123456789") == part.npos; }

}  // namespace

std::string table(std::vector<Row> rows, size_t numbers) {
  for (Row& row : rows)
    for (std::string& cell : row) cell = printable(cell);
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows)
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text += i < numbers ? fmt::format("  {:>{}}", row[i], widths[i]) : fmt::format("  {:<{}}", row[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string in_units(size_t bytes) {
  for (const auto& [size, unit] : {std::pair(0x1p30, "GiB"), {0x1p20, "MiB"}, {0x1p10, "KiB"}})
    if (bytes >= size) return fmt::format("{:.4g} {}", bytes / size, unit);
  return fmt::format("{} B", bytes);
}

std::string without_numbers(std::string_view path) {
  std::vector<std::string_view> parts = split(path, '.');
  std::ranges::replace_if(parts, is_number, "*");
  return fmt::to_string(fmt::join(parts, "."));
}

std::string_view numbered_layer(std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '.');
  const auto number = std::ranges::find_if(parts, is_number);
  return number == parts.end() ? std::string_view() : std::string_view(path.begin(), number->end());
}

}  // namespace weft::tools
