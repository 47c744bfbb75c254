// Stands in for the CUDA runtime in a build without it.
#include "weft/runtime/cuda.h"
#include "weft/runtime/error.h"
#include "weft/runtime/pinning.h"
#include "weft/runtime/small_copy.h"

namespace weft::cuda {
namespace {

[[noreturn]] void refuse() { throw Error(obstacle({})); }

}  // namespace

std::string obstacle(Device) { return "Weft was built without the CUDA toolkit"; }
Properties properties(Device) { refuse(); }
size_t free_bytes(Device) { refuse(); }

DeviceScope::DeviceScope(Device device) {
  if (device.is_cuda()) refuse();
}
DeviceScope::~DeviceScope() { previous_ = -1; }

std::shared_ptr<void> allocate(Device, size_t) { refuse(); }
std::shared_ptr<void> allocate_pinned(Device, size_t) { refuse(); }
std::shared_ptr<CUstream_st> make_stream(Device) { refuse(); }
std::shared_ptr<CUevent_st> make_event(Device) { refuse(); }
std::shared_ptr<const Blas> make_blas() { refuse(); }
std::shared_ptr<cudnnContext> make_cudnn(Stream) { refuse(); }

void convert(const TensorView&, const TensorView&, const Context&) { refuse(); }
bool copy_small(const TensorView&, const TensorView&, const Context&) { refuse(); }
void copy(void*, const void*, size_t, Stream) { refuse(); }
void fill(void*, std::byte, size_t, Stream) { refuse(); }
void record(Event, Stream) { refuse(); }
void launch(Replay, Stream) { refuse(); }
std::shared_ptr<CUgraphExec_st> capture(Stream, const std::function<void()>&) { refuse(); }

void register_host(Device, void*, size_t) { refuse(); }
void unregister_host(Device, void*) noexcept {}
void* device_address(Device, const void*) { refuse(); }

bool is_reached(Event) { refuse(); }
void wait(Stream) { refuse(); }
void wait(Event) { refuse(); }

}  // namespace weft::cuda
