// Open files, and writes that happen wholly or not at all.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

namespace weft {

/// Throws "PATH: cannot VERB: CAUSE" unless the system call just made has `succeeded`.
void check_call(bool succeeded, const std::filesystem::path& path, std::string_view verb);

/// An open file descriptor. Errors name its path and the system's cause.
class File {
 public:
  /// `flags` are those of open(2).
  File(std::filesystem::path path, int flags);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int descriptor() const { return descriptor_; }
  int64_t size() const;
  void write(std::string_view bytes) const;
  /// Fills all of `bytes`. Any number of threads may call it.
  void read_at(int64_t offset, std::span<std::byte> bytes) const;

  void check(bool succeeded, std::string_view verb) const { check_call(succeeded, path_, verb); }

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// For a folder to which names are joined. libstdc++ frees twice if memory runs out as it joins one to a final slash.
std::filesystem::path without_final_slash(const std::filesystem::path& folder);

/// Whether `name`, joined to any folder, names something within that folder.
bool stays_inside(const std::filesystem::path& name);

/// Calls `fill` on a temporary file beside `path`, which then takes that name. Until then, and if `fill` throws, `path`
/// is untouched, and whoever has mapped an older file of that name keeps its bytes. Without `overwrite`, a `path` that
/// exists is an error.
void write_atomically(const std::filesystem::path& path, bool overwrite, const std::function<void(const File&)>& fill);
void write_atomically(const std::filesystem::path& path, bool overwrite, std::string_view content);

}  // namespace weft
