// What Weft asks of the CUDA runtime, free of CUDA's headers. A build without CUDA links stubs that refuse.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "weft/runtime/device.h"

struct CUstream_st;
struct CUevent_st;
struct CUgraphExec_st;
struct cudnnContext;

namespace weft {
class Blas;
class Context;
struct TensorView;
}  // namespace weft

namespace weft::cuda {

using Stream = CUstream_st*;  ///< `cudaStream_t`
using Event = CUevent_st*;    ///< `cudaEvent_t`
using Replay = CUgraphExec_st*;

struct Properties {
  std::string name;
  int capability = 0;  ///< 90 for compute capability 9.0.
  int processors = 0;
  size_t shared_bytes = 0;  ///< The most shared memory that one block may ask for.
};

/// Why Weft cannot run on `device`; empty if it can.
std::string obstacle(Device device);
Properties properties(Device device);
size_t free_bytes(Device device);

/// Makes a device current for a scope, then restores the caller's. It does nothing for the CPU.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int previous_ = -1;
};

// Each resource is released with its last owner.
std::shared_ptr<void> allocate(Device device, size_t bytes);
std::shared_ptr<void> allocate_pinned(Device device, size_t bytes);
std::shared_ptr<CUstream_st> make_stream(Device device);
std::shared_ptr<CUevent_st> make_event(Device device);

// These load their library on first use, so that Weft starts on a machine without it.
std::shared_ptr<const Blas> make_blas();
std::shared_ptr<cudnnContext> make_cudnn(Stream stream);

// These queue work on a stream of the current device.
void copy(void* to, const void* from, size_t bytes, Stream stream);
/// Between device tensors of one shape, with any strides and any types that graphs compute with.
void convert(const TensorView& from, const TensorView& to, const Context& context);
void fill(void* to, std::byte value, size_t bytes, Stream stream);
void record(Event event, Stream stream);
void launch(Replay replay, Stream stream);

/// Records what `enqueue` puts on the stream, without running it, as a CUDA graph.
std::shared_ptr<CUgraphExec_st> capture(Stream stream, const std::function<void()>& enqueue);

/// Whether the work ahead of its last record has ended.
bool is_reached(Event event);
void wait(Stream stream);
void wait(Event event);

}  // namespace weft::cuda
