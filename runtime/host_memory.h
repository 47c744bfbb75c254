// How much of the host's memory the process can still get.
#pragma once

#include <cstddef>
#include <filesystem>

namespace weft {

/// The least that is left by the machine, by the process's control groups and by its limit on address space. Cached
/// files count as free, and swap does not. `root` is where /proc and /sys are.
size_t available_host_bytes(const std::filesystem::path& root = "/");

}  // namespace weft
