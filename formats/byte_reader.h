// Checked reading of binary files.
#pragma once

#include <bit>
#include <cstring>
#include <string_view>

#include "weft/runtime/require.h"
#include "weft/runtime/shape.h"

namespace weft {

static_assert(std::endian::native == std::endian::little, "tensors are used as files store them");

/// A position in some bytes, which throws rather than pass their end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes, uint64_t start = 0) : rest_(bytes) { take(start); }

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    require(count <= rest_.size(), "the file is cut short: {} bytes are needed where {} remain", count, rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// A number stored with its lowest byte first.
  template <class T>
  T little() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  /// An unsigned number stored with its highest byte first.
  template <class T>
  T big() {
    T value = 0;
    for (const unsigned char byte : take(sizeof value)) value = value << 8 | byte;
    return value;
  }

 private:
  std::string_view rest_;
};

/// A shape from a file, once it is safe to compute with.
inline Shape checked_shape(Shape shape) {
  constexpr size_t max_rank = 64;
  require(shape.size() <= max_rank, "{} dimensions are more than the limit of {}", shape.size(), max_rank);
  shape.elements();
  return shape;
}

/// A clone made without Git LFS has a short text in place of each large file.
inline void refuse_lfs_pointer(std::string_view bytes) {
  require(!bytes.starts_with("version https://git-lfs"), "is a Git LFS pointer, not the file; run `git lfs pull`");
}

}  // namespace weft
