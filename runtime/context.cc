// Chooses a device, and makes its handles when they are first needed.
#include "weft/runtime/context.h"

#include <cstring>

#include "weft/runtime/fair_mutex.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/runtime/small_copy.h"
#include "weft/runtime/uploader.h"

namespace weft {
namespace {

bool machine_has_gpu() {
  std::error_code unreadable;
  return std::filesystem::exists("/dev/nvidiactl", unreadable);
}

Device choose_device(std::string_view name, const LogCallback& log) {
  const bool automatic = name == "auto";
  const Device device = automatic ? Device::cuda() : Device::parse(name);
  const std::string obstacle = device.is_cuda() ? cuda::obstacle(device) : "";
  if (obstacle.empty()) return device;
  require(automatic, "cannot use {}: {}", device, obstacle);
  if (log && machine_has_gpu()) log(LogLevel::warning, fmt::format("running on the CPU, not the GPU: {}", obstacle));
  return Device::cpu();
}

}  // namespace

struct Context::Shared {
  Shared(Device device, ContextOptions options)
      : device(device), options(std::move(options)), pool(this->options.threads) {}

  Device device;
  ContextOptions options;
  ThreadPool pool;

  FairMutex mutex;
  int lock_depth = 0;
  std::optional<cuda::DeviceScope> current;

  std::optional<cuda::Properties> gpu;
  std::shared_ptr<CUstream_st> stream;
  std::shared_ptr<const Blas> blas;
  std::shared_ptr<cudnnContext> cudnn;
  Uploader uploader;
};

Context::Context(std::string_view device, ContextOptions options) try {
  const Device chosen = choose_device(device, options.log);
  shared_ = std::make_shared<Shared>(chosen, std::move(options));
} catch (...) {
  rethrow_translated();
}

Device Context::device() const { return shared_->device; }
const ContextOptions& Context::options() const { return shared_->options; }
ThreadPool& Context::pool() const { return shared_->pool; }

void Context::log(LogLevel level, std::string_view message) const {
  if (options().log) options().log(level, message);
}

void Context::lock() const {
  std::unique_lock lock(shared_->mutex);
  if (shared_->lock_depth == 0) shared_->current.emplace(device());
  ++shared_->lock_depth;
  lock.release();
}

void Context::unlock() const {
  if (--shared_->lock_depth == 0) shared_->current.reset();
  shared_->mutex.unlock();
}

void Context::copy(const TensorView& from, const TensorView& to) const {
  require(from.shape == to.shape, "copy: shapes {} and {} differ", from.shape, to.shape);
  for (const Device place : {from.device, to.device})
    require(!place.is_cuda() || place == device(), "copy: a tensor is on {}, but the context is on {}", place,
            device());
  if (from.elements() == 0) return;

  if (!from.device.is_cuda() && !to.device.is_cuda()) {
    convert(from, to, &pool());
  } else if (from.device == to.device) {
    cuda::convert(from, to, *this);
  } else if (cuda::copy_small(from, to, *this)) {
    return;
  } else if (from.device.is_cuda()) {
    require(from.contiguous() && to.contiguous() && from.dtype == to.dtype,
            "copy: tensors that go from the GPU to the host must be contiguous and of one type");
    cuda::copy(to.data, from.data, from.bytes(), stream());
  } else if (from.contiguous()) {
    require(to.contiguous(), "copy: a tensor on the GPU that is filled from the host must be contiguous");
    shared_->uploader.upload(from, to, stream(), pool());
  } else {
    std::vector<std::byte> bytes(to.bytes());
    const TensorView gathered{bytes.data(), to.dtype, to.shape};
    convert(from, gathered, &pool());
    copy(gathered, to);
  }
}

void Context::fill(void* data, std::byte value, size_t bytes) const {
  if (bytes == 0) return;
  if (device().is_cuda()) return cuda::fill(data, value, bytes, stream());
  std::memset(data, static_cast<int>(value), bytes);
}

void Context::wait() const {
  if (!device().is_cuda()) return;
  const cuda::DeviceScope scope(device());
  cuda::wait(stream());
}

const cuda::Properties& Context::gpu() const {
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->gpu) shared_->gpu = cuda::properties(device());
  return *shared_->gpu;
}

cuda::Stream Context::stream() const {
  if (options().stream) return options().stream;
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->stream) shared_->stream = cuda::make_stream(device());
  return shared_->stream.get();
}

const Blas& Context::blas() const {
  const std::lock_guard lock(*this);
  if (!shared_->blas) shared_->blas = cuda::make_blas();
  return *shared_->blas;
}

cudnnContext* Context::cudnn() const {
  const std::lock_guard lock(*this);
  if (!shared_->cudnn) shared_->cudnn = cuda::make_cudnn(stream());
  return shared_->cudnn.get();
}

int Context::handles() const {
  const std::lock_guard lock(shared_->mutex);
  return (shared_->blas != nullptr) + (shared_->cudnn != nullptr);
}

Marker::Marker(const Context& context) {
  if (!context.device().is_cuda()) return;
  stream_ = context.stream();
  event_ = cuda::make_event(context.device());
}

void Marker::place() {
  if (event_) cuda::record(event_.get(), stream_);
}

void Marker::wait() const {
  if (event_) cuda::wait(event_.get());
}

}  // namespace weft
