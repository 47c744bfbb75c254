// Bytes that are written once, in order, and then read at random, without being held in memory.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "weft/formats/file.h"

namespace weft {

/// A file in TMPDIR that has no name, so that nothing is left of it however the process ends.
class Spool {
 public:
  Spool();

  void append(std::string_view bytes);
  /// Call it after the last `append`. Any number of threads may then read.
  void flush();

  int64_t size() const { return size_; }
  void read(int64_t offset, std::span<std::byte> bytes) const { file_.read_at(offset, bytes); }

 private:
  explicit Spool(const std::filesystem::path& path);

  File file_;
  std::string pending_;
  int64_t size_ = 0;
};

}  // namespace weft
