// Folders that appear whole or not at all.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace weft {

/// The contents of small files, by their path within a folder.
using Files = std::map<std::string, std::string>;

/// A new, hidden folder, which is removed with this object unless it has been given its name.
class StagedFolder {
 public:
  explicit StagedFolder(const std::filesystem::path& parent);
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// The path of `name` within it, with the folders on the way made.
  std::filesystem::path subfolder(const std::filesystem::path& name) const;
  void write(const Files& files, const std::filesystem::path& below = {}) const;

  /// Makes it `target` in one step. Without `overwrite`, that must be absent or an empty folder.
  void commit(const std::filesystem::path& target, bool overwrite);

 private:
  std::filesystem::path path_;
};

}  // namespace weft
