// The calls into the CUDA runtime.
#include "weft/runtime/cuda.h"

#include <cuda.h>

#include "weft/runtime/cuda_owner.h"
#include "weft/runtime/cuda_status.h"
#include "weft/runtime/library.h"
#include "weft/runtime/require.h"
#include "weft/runtime/shape.h"

namespace weft::cuda {
namespace {

constexpr int oldest_capability = 75;

int attribute(Device device, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device.index), "reading the GPU's properties");
  return value;
}

int capability(Device device) {
  return 10 * attribute(device, cudaDevAttrComputeCapabilityMajor) +
         attribute(device, cudaDevAttrComputeCapabilityMinor);
}

/// The driver's calls, for where the runtime's would first make a context on the thread's device: by default GPU 0.
class Driver {
  const Library library_{"libcuda.so.1"};

 public:
  WEFT_LOADED(cuCtxGetCurrent);
  WEFT_LOADED(cuCtxSetCurrent);
  WEFT_LOADED(cuEventSynchronize);
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

/// What a DeviceScope goes back to, in place of a device's number.
constexpr int no_context = -2;

void free_in_order(void* data) {
  cudaFreeAsync(data, cudaStreamPerThread);
  cudaStreamSynchronize(cudaStreamPerThread);  // The pool gives memory back only here.
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would be blamed for it.
  const std::string message = fmt::format("CUDA failed while {}: {}", action, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw Error(message);
}

std::string obstacle(Device device) {
  int version = 0, count = 0;
  if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
    return "no NVIDIA driver is installed, or its libcuda.so.1 cannot be loaded";
  if (const cudaError_t status = cudaGetDeviceCount(&count)) return cudaGetErrorString(status);
  if (device.index >= count) return fmt::format("this machine has {} GPU{}", count, count == 1 ? "" : "s");
  if (const int found = capability(device); found < oldest_capability)
    return fmt::format("its compute capability is {}.{}, and Weft needs 7.5", found / 10, found % 10);
  return "";
}

Properties properties(Device device) {
  cudaDeviceProp all{};
  check(cudaGetDeviceProperties(&all, device.index), "reading the GPU's properties");
  return {all.name, capability(device), all.multiProcessorCount, all.sharedMemPerBlockOptin};
}

size_t free_bytes(Device device) {
  const DeviceScope scope(device);
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total), "reading the GPU's free memory");
  return free;
}

Device current_device() {
  int index = 0;
  check(cudaGetDevice(&index), "reading the current device");
  return Device::cuda(index);
}

DeviceScope::DeviceScope(Device device) {
  if (!device.is_cuda()) return;
  const Device current = current_device();
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent(&context);
  if (context && current == device) return;
  check(cudaSetDevice(device.index), "starting to use the GPU");
  previous_ = context ? current.index : no_context;
}

DeviceScope::~DeviceScope() {
  if (previous_ == no_context) driver().cuCtxSetCurrent(nullptr);
  if (previous_ >= 0) cudaSetDevice(previous_);
}

std::shared_ptr<void> allocate(Device device, size_t bytes) {
  const DeviceScope scope(device);
  void* data = nullptr;
  // Ordered on an idle stream, since cudaFree would wait for all that the host program has queued on the device.
  check(cudaMallocAsync(&data, bytes, cudaStreamPerThread),
        fmt::format("allocating {} MiB on {}", ceil_div(bytes, 1 << 20), device).c_str());
  std::shared_ptr<void> memory = own(data, free_in_order);
  wait(cudaStreamPerThread);
  return memory;
}

std::shared_ptr<void> allocate_pinned(Device device, size_t bytes) {
  const DeviceScope scope(device);
  void* data = nullptr;
  check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable), "allocating pinned memory");
  return own(data, cudaFreeHost);
}

std::shared_ptr<CUstream_st> make_stream(Device device) {
  const DeviceScope scope(device);
  Stream stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  return own(stream, cudaStreamDestroy);
}

std::shared_ptr<CUevent_st> make_event(Device device) {
  const DeviceScope scope(device);
  Event event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  return own(event, cudaEventDestroy);
}

void copy(void* to, const void* from, size_t bytes, Stream stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying");
}

void fill(void* to, std::byte value, size_t bytes, Stream stream) {
  check(cudaMemsetAsync(to, static_cast<int>(value), bytes, stream), "filling memory");
}

void record(Event event, Stream stream) { check(cudaEventRecord(event, stream), "recording an event"); }

void launch(Replay replay, Stream stream) { check(cudaGraphLaunch(replay, stream), "launching a graph"); }

std::shared_ptr<CUgraphExec_st> capture(Stream stream, const std::function<void()>& enqueue) {
  const auto finish = [stream] {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &graph);
    return std::pair(std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)>(graph, cudaGraphDestroy), status);
  };
  // Relaxed, so that other threads of the host program may go on allocating.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "starting a capture");
  try {
    enqueue();
  } catch (...) {
    finish();
    throw;
  }
  const auto [graph, status] = finish();
  check(status, "capturing a graph");
  Replay replay = nullptr;
  check(cudaGraphInstantiate(&replay, graph.get()), "instantiating a graph");
  return own(replay, cudaGraphExecDestroy);
}

bool is_reached(Event event) {
  const cudaError_t status = cudaEventQuery(event);
  if (status != cudaErrorNotReady) check(status, "running queued work");
  return status == cudaSuccess;
}

void wait(Stream stream) { check(cudaStreamSynchronize(stream), "running queued work"); }

// Callers wait for events with no device current. The driver and the runtime number their errors alike.
void wait(Event event) { check(static_cast<cudaError_t>(driver().cuEventSynchronize(event)), "running queued work"); }

}  // namespace weft::cuda
