// One device, with the threads, stream and library handles that work on it.
#pragma once

#include <memory>
#include <mutex>
#include <string_view>

#include "weft/runtime/cuda.h"
#include "weft/runtime/log.h"
#include "weft/runtime/tensor_view.h"
#include "weft/runtime/thread_pool.h"

namespace weft {

struct ContextOptions {
  int threads = 0;                ///< CPU threads; 0 for `usable_cpus()`.
  cuda::Stream stream = nullptr;  ///< A stream of the caller's to queue work on, in place of a new one.
  bool general_kernels = false;   ///< Pass over every tuned kernel, as on the oldest GPU. For tests.
  LogCallback log;
};

/// A handle: copies share everything. Handles are made on first use, and no two contexts share one.
/// One thread at a time may queue work, and holds the context's lock to do so; `pool` and `log` are free to all.
class Context {
 public:
  /// `device` is `cpu`, `cuda`, `cuda:N`, or `auto` for the GPU if one is usable.
  explicit Context(std::string_view device = "auto", ContextOptions options = {});

  Device device() const;
  const ContextOptions& options() const;
  ThreadPool& pool() const;
  void log(LogLevel level, std::string_view message) const;

  /// Takes the lock, which is recursive, and makes the device current. For `std::lock_guard`.
  void lock() const;
  void unlock() const;

  /// Queues a copy that may change type and strides. A host source may be reused as soon as this returns; a host
  /// target holds the values after `wait`. A copy to or from the host needs a contiguous tensor on the GPU, and one to
  /// the host keeps the type.
  void copy(const TensorView& from, const TensorView& to) const;
  /// Queues a write of `value` to each of `bytes` bytes on the device.
  void fill(void* data, std::byte value, size_t bytes) const;
  /// Waits for the work queued on this context, and for nothing else.
  void wait() const;

  // Only on a GPU.
  const cuda::Properties& gpu() const;
  cuda::Stream stream() const;
  const Blas& blas() const;
  cudnnContext* cudnn() const;
  /// How many cuBLAS and cuDNN handles have been made.
  int handles() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

/// A point in a context's queue that the host can wait for while later work goes on.
class Marker {
 public:
  explicit Marker(const Context& context);

  /// Moves the marker behind all work queued so far.
  void place();
  void wait() const;

 private:
  cuda::Stream stream_ = nullptr;
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace weft
