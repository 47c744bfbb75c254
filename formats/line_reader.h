// Lines of text from a file or a pipe, as soon as each is complete.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>

#include "weft/formats/file.h"

namespace weft {

struct Line {
  int64_t number = 0;  ///< From 1.
  std::string text;    ///< Without its ending, or a byte order mark.
};

inline constexpr size_t max_line_bytes = size_t{64} << 20;

/// Lines end with LF or CRLF. A CR alone ends them only in a file that starts that way, or with `any_cr`; elsewhere it
/// is text, so that lines are numbered as other tools number them.
class LineReader {
 public:
  /// "-" is standard input.
  LineReader(const std::filesystem::path& path, bool any_cr);

  /// The next line. Nothing at the end, or if `wait` is false and the line has not arrived.
  std::optional<Line> next(bool wait);
  bool at_end() const { return closed_ && lines_.empty(); }

  /// Has `line` come again, before all others.
  void put_back(Line line) { lines_.push_front(std::move(line)); }

  const std::string& name() const { return name_; }

 private:
  bool has_input(bool wait) const;
  void read_more();
  void split(std::string_view bytes);
  void end_line();

  std::string name_;
  std::optional<File> file_;
  int descriptor_ = 0;
  std::deque<Line> lines_;
  Line partial_{1};
  std::optional<bool> cr_ends_lines_;
  bool after_cr_ = false, closed_ = false;
};

}  // namespace weft
