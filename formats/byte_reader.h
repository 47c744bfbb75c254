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

/// Of a file, and of a checkpoint with all its shards.
inline void require_tensor_count(size_t count) {
  constexpr size_t max_tensors = 100'000;
  require(count <= max_tensors, "holds more than {} tensors", max_tensors);
}

/// A name from a file, once it is short enough to copy, compare and print.
inline std::string_view checked_name(std::string_view name) {
  constexpr size_t max_bytes = 1000;
  require(name.size() <= max_bytes, "a name is longer than {} bytes", max_bytes);
  return name;
}

inline void require_rank(size_t rank) {
  constexpr size_t max_rank = 64;
  require(rank <= max_rank, "{} dimensions are more than the limit of {}", rank, max_rank);
}

/// A shape from a file, once it is safe to compute with.
inline Shape checked_shape(Shape shape) {
  require_rank(shape.size());
  shape.elements();
  return shape;
}

/// A clone made without Git LFS has a short text in place of each large file.
inline void refuse_lfs_pointer(std::string_view bytes) {
  require(!bytes.starts_with("version https://git-lfs"), "is a Git LFS pointer, not the file; run `git lfs pull`");
}

}  // namespace weft
