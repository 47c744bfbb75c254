// Bytes that are freed with their last owner.
#pragma once

#include <cstddef>
#include <memory>

#include "weft/runtime/device.h"

namespace weft {

/// What every buffer, and every root in an arena, is aligned to.
inline constexpr size_t buffer_alignment = 256;

class Buffer {
 public:
  Buffer() = default;
  /// Uninitialized memory on `device`. Throws OutOfMemory.
  Buffer(Device device, size_t bytes);
  /// Host memory that `device` copies to and from without the CPU's help.
  static Buffer pinned(Device device, size_t bytes);

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  size_t size() const { return size_; }
  /// Where kernels find the bytes: the CPU, for pinned memory.
  Device device() const { return device_; }
  const std::shared_ptr<void>& owner() const { return memory_; }

 private:
  std::shared_ptr<void> memory_;
  size_t size_ = 0;
  Device device_;
};

}  // namespace weft
