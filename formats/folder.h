// Listing and removing folders, and making them appear whole or not at all.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace weft {

// Use these in place of the standard's `directory_iterator`, `is_empty` and `remove_all`, which in libstdc++ end the
// process if memory runs out.

/// Sorted, without `.` and `..`.
std::vector<std::string> names_in(const std::filesystem::path& folder);
/// Removes a file, or a folder with all in it, if it exists. It follows no link.
void remove_whole(const std::filesystem::path& path);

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
