// The YAML of a job file, within limits.
#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>

namespace weft::tools {

/// The file's one map. Anything else is wrong usage.
YAML::Node load_job(const std::filesystem::path& path);

}  // namespace weft::tools
