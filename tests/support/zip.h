// Zip archives that are made in a test.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <map>
#include <string>

namespace weft::testing {

/// The bytes of an archive of `entries`, by name.
inline std::string zip_of(const std::map<std::string, std::string>& entries, bool deflated = false) {
  const auto little = []<class T>(T value) { return std::string(reinterpret_cast<const char*>(&value), sizeof value); };
  const auto zeros = [](size_t count) { return std::string(count, '\0'); };
  const auto deflate = [&](const std::string& content) {
    uLongf size = compressBound(content.size());
    std::string stream = zeros(size);
    compress(reinterpret_cast<Bytef*>(stream.data()), &size, reinterpret_cast<const Bytef*>(content.data()),
             content.size());
    return stream.substr(2, size - 6);  // Without zlib's own header and checksum.
  };
  std::string archive, directory;
  for (const auto& [name, content] : entries) {
    const std::string stored = deflated ? deflate(content) : content;
    const auto checksum =
        static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()));
    const std::string facts = zeros(4) + little(static_cast<uint16_t>(deflated ? Z_DEFLATED : 0)) + zeros(4) +
                              little(checksum) + little(static_cast<uint32_t>(stored.size())) +
                              little(static_cast<uint32_t>(content.size())) +
                              little(static_cast<uint16_t>(name.size())) + zeros(2);
    directory.append("PK\1\2" + zeros(2) + facts + zeros(10) + little(static_cast<uint32_t>(archive.size())))
        .append(name);
    archive.append("PK\3\4").append(facts).append(name).append(stored);
  }
  return archive + directory + "PK\5\6" + zeros(8) + little(static_cast<uint32_t>(directory.size())) +
         little(static_cast<uint32_t>(archive.size())) + zeros(2);
}

}  // namespace weft::testing
