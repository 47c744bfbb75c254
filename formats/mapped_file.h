// A file's bytes, mapped into memory.
#pragma once

#include <filesystem>
#include <string_view>

namespace weft {

/// A read-only mapping of a whole regular file. Pages are read when they are first touched.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

}  // namespace weft
