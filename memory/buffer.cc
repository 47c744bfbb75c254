// Allocation on the host and on a device.
#include "weft/memory/buffer.h"

#include <cstdlib>

#include "weft/runtime/cuda.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

std::shared_ptr<void> allocate_host(size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, buffer_alignment, bytes) != 0)
    throw OutOfMemory(fmt::format("cannot allocate {} MiB of host memory", bytes >> 20));
  return {data, std::free};
}

}  // namespace

Buffer::Buffer(Device device, size_t bytes) : size_(bytes), device_(device) {
  if (bytes) memory_ = device.is_cuda() ? cuda::allocate(device, bytes) : allocate_host(bytes);
}

Buffer Buffer::pinned(Device device, size_t bytes) {
  Buffer buffer;
  buffer.size_ = bytes;
  if (bytes) buffer.memory_ = device.is_cuda() ? cuda::allocate_pinned(device, bytes) : allocate_host(bytes);
  return buffer;
}

}  // namespace weft
