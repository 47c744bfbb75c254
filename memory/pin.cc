// CUDA knows one registration of a byte in the whole process, so the count of its users is the process's too.
#include "weft/memory/pin.h"

#include <map>
#include <mutex>

#include "weft/runtime/pinning.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

class Registry {
 public:
  /// Returns the start of the range that holds `host`, or null if the memory is pinned by someone else.
  std::byte* acquire(const Tensor& host, Device device) {
    std::byte *const begin = static_cast<std::byte*>(host.data), *const end = begin + host.bytes();
    constexpr std::string_view overlap = "pin: a part of the tensor is pinned already; pin the whole first";
    const std::lock_guard lock(mutex_);
    if (const auto found = by_end_.upper_bound(begin); found != by_end_.end() && found->second.host.data < end) {
      Range& range = found->second;
      require(range.host.data <= begin && end <= found->first, overlap);
      ++range.users;
      return static_cast<std::byte*>(range.host.data);
    }
    const bool is_pinned = cuda::device_address(device, begin) != nullptr;
    require(is_pinned == (cuda::device_address(device, end - 1) != nullptr), overlap);
    if (is_pinned) return nullptr;
    cuda::register_host(device, begin, host.bytes());
    by_end_.emplace(end, Range{host, device});
    return begin;
  }

  void release(std::byte* begin) {
    Tensor last_owner;  // Freed outside the lock.
    const std::lock_guard lock(mutex_);
    const auto found = by_end_.upper_bound(begin);
    if (--found->second.users > 0) return;
    cuda::unregister_host(found->second.device, begin);
    last_owner = std::move(found->second.host);
    by_end_.erase(found);
  }

 private:
  struct Range {
    Tensor host;
    Device device;
    int64_t users = 1;
  };

  std::mutex mutex_;
  std::map<std::byte*, Range> by_end_;  // No two overlap.
};

class Pin {
 public:
  Pin(Tensor host, Context context)
      : host_(std::move(host)), context_(std::move(context)), range_(registry_->acquire(host_, context_.device())) {}
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;

  ~Pin() {
    try {
      const std::lock_guard lock(context_);
      context_.wait();
    } catch (const Error&) {  // The device has failed, and so runs nothing that reads the memory.
    }
    if (range_) registry_->release(range_);
  }

 private:
  /// Shared, so that a pin in a static variable cannot outlive it.
  static std::shared_ptr<Registry> registry() {
    static const auto only = std::make_shared<Registry>();
    return only;
  }

  std::shared_ptr<Registry> registry_ = registry();
  Tensor host_;
  Context context_;
  std::byte* range_;
};

}  // namespace

Tensor pin(const Tensor& host, const Context& context) {
  require(!host.device.is_cuda() && host.contiguous(), "pin: the tensor must be contiguous, and on the host");
  if (!context.device().is_cuda()) return host;
  if (host.bytes() == 0) return {host.dtype, host.shape, context.device()};
  auto owner = std::make_shared<Pin>(host, context);
  return {{cuda::device_address(context.device(), host.data), host.dtype, host.shape, context.device()},
          std::move(owner)};
}

}  // namespace weft
