// Allocation on the host and on a device.
#include "weft/memory/buffer.h"

#include <sys/mman.h>

#include <cstdlib>

#include "weft/runtime/cuda.h"
#include "weft/runtime/require.h"
#include "weft/runtime/shape.h"

namespace weft {
namespace {

/// Large buffers ask for huge pages, which are filled faster, and spare a kernel that streams them most TLB misses.
std::shared_ptr<void> allocate_host(size_t bytes) {
  constexpr size_t huge_page = 2 << 20;
  const size_t in_huge_pages = bytes - bytes % huge_page;
  void* data = nullptr;
  if (posix_memalign(&data, in_huge_pages ? huge_page : buffer_alignment, bytes) != 0)
    throw OutOfMemory(fmt::format("cannot allocate {} MiB of host memory", ceil_div(bytes, 1 << 20)));
  if (in_huge_pages) madvise(data, in_huge_pages, MADV_HUGEPAGE);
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
