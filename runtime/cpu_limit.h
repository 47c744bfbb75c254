// The share of the machine's CPUs that a container gives to the process.
#pragma once

#include <filesystem>
#include <optional>

namespace weft {

/// The least CPU quota, in CPUs, among the process's control group and its ancestors, in either version of Linux's
/// cgroups. `root` is where /proc and /sys are.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace weft
