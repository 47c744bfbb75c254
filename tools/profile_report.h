// What `--profile` and `--trace` make of a Profile.
#pragma once

#include <filesystem>

#include "weft/graph/profile.h"
#include "weft/tasks/model_options.h"

namespace weft::tools {

/// A table of the ops, slowest first, each beside its floor. For the floors it times the device with `options`.
std::string describe(const Profile& profile, const ModelOptions& options);

/// In Chrome's trace event format, with a thread for each device.
void write_trace(const Profile& profile, const std::filesystem::path& path, bool overwrite);

}  // namespace weft::tools
