// Writes to the two streams, and keeps the status line out of their way.
#include "weft/tools/console.h"

#include <fcntl.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "weft/runtime/require.h"

namespace weft::tools {
namespace {

spdlog::level::level_enum to_spdlog(LogLevel level) {
  if (level == LogLevel::debug) return spdlog::level::debug;
  return level == LogLevel::info ? spdlog::level::info : spdlog::level::warn;
}

/// Names in a message come from files, and must neither break its line nor steer the terminal.
std::string with_controls_spelled(std::string_view text) {
  std::string spelled;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0; };
    if (byte(i) == '\n')
      spelled += "\\n";
    else if (byte(i) < ' ' || byte(i) == 0x7f)
      spelled += fmt::format("\\x{:02x}", byte(i));
    else if (byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0)  // Unicode has 32 more.
      spelled += fmt::format("\\u{:04x}", byte(++i));
    else
      spelled += text[i];
  }
  return spelled;
}

void write_log(spdlog::level::level_enum level, std::string_view message) {
  if (!spdlog::should_log(level)) return;
  show_status("");
  spdlog::log(level, with_controls_spelled(message));
}

}  // namespace

void open_console() {
  // The next file to be opened would take a closed stream's number, and with that its output. These fail as it would.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  std::signal(SIGPIPE, SIG_IGN);
  spdlog::set_default_logger(spdlog::stderr_color_mt("weft"));
  spdlog::set_pattern("weft: %^%l%$: %v");
}

void show_log_from(LogLevel level) { spdlog::set_level(to_spdlog(level)); }

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw OutputClosed();
  fail("cannot write to standard output: {}", std::strerror(errno));
}

void log(LogLevel level, std::string_view message) { write_log(to_spdlog(level), message); }
void log_error(std::string_view message) { write_log(spdlog::level::err, message); }

void show_status(std::string_view status) {
  // The line is cleared, is kept from wrapping, and the cursor goes back to its start.
  if (isatty(STDERR_FILENO) && spdlog::should_log(spdlog::level::info))
    std::fputs(
        fmt::format("\033[K\033[?7l{}\033[?7h{}", with_controls_spelled(status), status.empty() ? "" : "\r").c_str(),
        stderr);
}

void show_download(std::string_view what, int64_t done, int64_t total) {
  constexpr int bar_width = 24;
  constexpr double megabyte = 1e6;
  if (total == 0) return show_status(fmt::format("{:.0f} MB  {}", done / megabyte, what));
  if (done >= total) return show_status("");
  show_status(fmt::format("[{:<{}}] {:.0f} of {:.0f} MB  {}", std::string(bar_width * done / total, '='), bar_width,
                          done / megabyte, total / megabyte, what));
}

}  // namespace weft::tools
