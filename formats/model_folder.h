// A folder of a model's files, which may have come from a stranger.
#pragma once

#include <concepts>
#include <filesystem>
#include <string>

#include "weft/formats/file.h"

namespace weft {

/// Every path that is made from a model's folder comes from here, so that no name and no symbolic link leads out of it.
/// A snapshot in a hub cache counts as one with that cache's blobs.
class ModelFolder {
 public:
  /// `path` is the user's choice, and may itself be a link. With `follow_links`, those within it may lead anywhere.
  template <std::convertible_to<std::filesystem::path> Path>
  ModelFolder(const Path& path, bool follow_links = false)
      : path_(without_final_slash(path)), root_(path_), follow_links_(follow_links) {}

  const std::filesystem::path& path() const { return path_; }

  /// The path of a file, which need not exist. Throws if it lies outside.
  std::filesystem::path operator/(const std::filesystem::path& name) const;
  /// Links in it may still lead to any part of this folder. An empty `name` gives this folder.
  ModelFolder subfolder(const std::filesystem::path& name) const;

 private:
  std::filesystem::path path_, root_;
  bool follow_links_;
};

inline std::string to_string(const ModelFolder& folder) { return folder.path(); }

}  // namespace weft
