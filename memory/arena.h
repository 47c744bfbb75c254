// The one buffer in which all plans of an executor keep their values.
#pragma once

#include "weft/memory/buffer.h"

namespace weft {

/// The last two are for tests: they expose the faults that a shared arena hides.
enum class ArenaMode {
  shared,
  poisoned,  ///< The arena is filled with NaN before each run.
  separate,  ///< Each value has an allocation of its own, whose ends a sanitizer sees.
};

class Arena {
 public:
  explicit Arena(Device device) : device_(device) {}

  std::byte* data() const { return buffer_.data(); }
  size_t size() const { return buffer_.size(); }

  /// The old bytes are dropped first, so that the two are never held together.
  void resize(size_t bytes) {
    buffer_ = {};
    buffer_ = Buffer(device_, bytes);
  }

 private:
  Device device_;
  Buffer buffer_;
};

}  // namespace weft
