// Spaces around a quoted cell are padding; in a plain cell they are text.
#include "weft/formats/table.h"

#include <algorithm>

namespace weft {
namespace {

std::string_view skip_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

}  // namespace

RowSplitter::State RowSplitter::add_line(std::string_view line) {
  if (quoted_) cells_.back() += '\n';
  while (true) {
    if (!quoted_) {
      if (cells_.size() == max_columns) return State::too_wide;
      cells_.emplace_back();
      quoted_ = quoting_ && skip_spaces(line).starts_with('"');
      if (quoted_) line = skip_spaces(line).substr(1);
    }
    if (quoted_) {
      if (!take_quoted(line)) return State::open_quote;
      quoted_ = false;
      line = skip_spaces(line);
      if (!line.empty() && line[0] != delimiter_) return State::stray_quote;
    } else {
      cells_.back() = line.substr(0, line.find(delimiter_));
      line.remove_prefix(cells_.back().size());
    }
    if (line.empty()) return State::complete;
    line.remove_prefix(1);
  }
}

bool RowSplitter::take_quoted(std::string_view& line) {
  while (true) {
    const size_t quote = line.find('"');
    cells_.back() += line.substr(0, quote);
    if (quote == line.npos) return false;
    line.remove_prefix(quote + 1);
    if (!line.starts_with('"')) return true;
    cells_.back() += '"';
    line.remove_prefix(1);
  }
}

}  // namespace weft
