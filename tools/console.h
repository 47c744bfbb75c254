// Results on standard output; logs and progress on standard error.
#pragma once

#include <cstdint>
#include <string_view>

#include "weft/runtime/log.h"

namespace weft::tools {

/// Whoever read standard output has gone, as `head` does. That is no failure.
struct OutputClosed {};

/// Sets up the log, and turns the signal of a closed pipe into OutputClosed.
void open_console();
/// Leaves out of the log what is below `level`.
void show_log_from(LogLevel level);

/// Writes to standard output at once.
void print(std::string_view text);

// Each message is one line.
void log(LogLevel level, std::string_view message);
void log_error(std::string_view message);

// On a terminal, these show a line that the next output replaces. Elsewhere they do nothing.
void show_status(std::string_view status);
void show_download(std::string_view what, int64_t done, int64_t total);

}  // namespace weft::tools
