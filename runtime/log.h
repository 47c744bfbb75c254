// How the library tells its caller what it is doing. It prints nothing itself.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace weft {

enum class LogLevel { debug, info, warning };

/// Receives one line at a time. It may be empty, and may be called from any thread.
using LogCallback = std::function<void(LogLevel level, std::string_view message)>;

/// Receives the bytes done so far of a long transfer. `total` is 0 while it is unknown. It may be empty.
using ProgressCallback = std::function<void(std::string_view what, int64_t done, int64_t total)>;

}  // namespace weft
