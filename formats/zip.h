// The entries of a zip archive in memory. Libraries hand out copies, while tensors must stay in the mapped file.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace weft {

struct ZipEntry {
  std::string_view stored;  ///< Part of the archive.
  bool deflated = false;
  uint64_t size = 0;      ///< Once inflated.
  uint32_t checksum = 0;  ///< Likewise.

  /// The content of a deflated entry.
  std::string inflate() const;
};

/// The entries by name. Checksums are not verified, since that would read every page.
std::map<std::string_view, ZipEntry> read_zip(std::string_view archive);

}  // namespace weft
