// Registers host memory with the CUDA runtime.
#include "weft/runtime/cuda.h"
#include "weft/runtime/cuda_status.h"
#include "weft/runtime/error.h"
#include "weft/runtime/pinning.h"

namespace weft::cuda {

void register_host(Device device, void* data, size_t bytes) {
  const DeviceScope scope(device);
  check(cudaHostRegister(data, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped),
        "pinning host memory, which must be writable and no mapped file");
}

void unregister_host(Device device, void* data) noexcept try {
  const DeviceScope scope(device);
  check(cudaHostUnregister(data), "unpinning host memory");
} catch (const Error&) {  // The process is ending, or the device has already reported a failure.
}

void* device_address(Device device, const void* data) {
  const DeviceScope scope(device);
  cudaPointerAttributes found;
  check(cudaPointerGetAttributes(&found, data), "looking at host memory");
  return found.type == cudaMemoryTypeHost ? found.devicePointer : nullptr;
}

}  // namespace weft::cuda
