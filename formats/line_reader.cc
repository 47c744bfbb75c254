// Reads with the system's own calls, since a buffered stream cannot say whether it would wait.
#include "weft/formats/line_reader.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "weft/runtime/require.h"

namespace weft {

LineReader::LineReader(const std::filesystem::path& path, bool any_cr)
    : name_(path == "-" ? "standard input" : path.native()) {
  descriptor_ = path == "-" ? STDIN_FILENO : file_.emplace(path, O_RDONLY).descriptor();
  if (any_cr) cr_ends_lines_ = true;
}

std::optional<Line> LineReader::next(bool wait) {
  while (lines_.empty() && !closed_) {
    // Asked only now, so that the lines before it are still delivered.
    require(partial_.text.size() <= max_line_bytes, "{}:{}: the line is longer than {} MiB", name_, partial_.number,
            max_line_bytes >> 20);
    if (has_input(wait)) {
      read_more();
    } else if (!wait) {
      break;
    }
  }
  if (lines_.empty()) return std::nullopt;
  Line line = std::move(lines_.front());
  lines_.pop_front();
  return line;
}

bool LineReader::has_input(bool wait) const {
  pollfd watched{descriptor_, POLLIN};
  return poll(&watched, 1, wait ? -1 : 0) > 0;
}

void LineReader::read_more() {
  std::array<char, 1 << 16> buffer;
  const ssize_t count = read(descriptor_, buffer.data(), buffer.size());
  if (count > 0) return split({buffer.data(), static_cast<size_t>(count)});
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return;
  if (count < 0) fail("{}: cannot read: {}", name_, std::generic_category().message(errno));
  closed_ = true;
  if (!partial_.text.empty()) end_line();
}

void LineReader::split(std::string_view bytes) {
  if (partial_.number == 1 && partial_.text.empty()) {
    require(!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"),
            "{}: is UTF-16 or UTF-32; save it as UTF-8", name_);
    require(bytes.substr(0, 16).find('\0') == bytes.npos, "{}: is UTF-16, compressed or binary; it must be UTF-8 text",
            name_);
  }
  if (!cr_ends_lines_ && bytes.find_first_of("\r\n") != bytes.npos) cr_ends_lines_ = bytes.find('\n') == bytes.npos;
  while (!bytes.empty()) {
    // The LF of a CRLF is not waited for, but dropped when it comes.
    if (std::exchange(after_cr_, false) && bytes[0] == '\n') bytes.remove_prefix(1);
    const size_t end = cr_ends_lines_.value_or(false) ? bytes.find_first_of("\r\n") : bytes.find('\n');
    partial_.text += bytes.substr(0, end);
    if (end == bytes.npos) return;
    after_cr_ = bytes[end] == '\r';
    bytes.remove_prefix(end + 1);
    end_line();
  }
}

void LineReader::end_line() {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (partial_.text.starts_with(byte_order_mark)) partial_.text.erase(0, byte_order_mark.size());
  while (partial_.text.ends_with('\r')) partial_.text.pop_back();
  lines_.push_back(std::exchange(partial_, {partial_.number + 1}));
}

}  // namespace weft
