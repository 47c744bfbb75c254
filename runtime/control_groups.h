// The control groups through which a container limits the process.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace weft {

/// The folders of the process's group for `controller` and of its ancestors, in either version of Linux's cgroups.
/// `root` is where /proc and /sys are.
std::vector<std::filesystem::path> control_groups(const std::string& controller, const std::filesystem::path& root);

}  // namespace weft
