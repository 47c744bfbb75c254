// Loads the replicas, and chooses those that take a call.
#include "weft/tasks/replicas.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

#include "weft/runtime/interrupt.h"
#include "weft/runtime/require.h"

namespace weft {

std::vector<std::string> device_list(std::string_view devices) {
  if (devices == "auto") return {"auto"};
  std::vector<std::string> names;
  for (size_t begin = 0, end = 0; end < devices.size() || names.empty(); begin = end + 1) {
    end = std::min(devices.find(',', begin), devices.size());
    names.push_back(to_string(Device::parse(devices.substr(begin, end - begin))));
  }
  return names;
}

Replicas::Replicas(const std::string& name, const ModelOptions& options) {
  require(!options.stream, "a stream belongs to one device, but the devices are {}", options.device);
  const std::vector<std::string> devices = device_list(options.device);
  const auto on_cpu = std::ranges::count(devices, "cpu");
  // Or an input's type and speed would depend on its place in the call.
  require(on_cpu == 0 || on_cpu == std::ssize(devices), "the devices {} must all be GPUs, or all be the CPU",
          options.device);
  ModelOptions own = options;
  for (const std::string& device : devices) {
    own.device = device;
    own.dtype = models_.emplace_back(Model::load(name, own)).dtype();
  }
  calls_.resize(models_.size());
}

void Replicas::run(size_t most, const std::function<void(const Model&, size_t, size_t)>& work) {
  const auto end_call = [this](int* count) {
    const std::lock_guard lock(mutex_);
    --*count;
  };
  using Call = std::unique_ptr<int, decltype(end_call)>;
  std::vector<size_t> chosen(models_.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  std::vector<Call> calls;
  calls.reserve(chosen.size());
  {
    const std::lock_guard lock(mutex_);
    std::ranges::stable_sort(chosen, {}, [&](size_t replica) { return calls_[replica]; });
    chosen.resize(std::clamp<size_t>(most, 1, chosen.size()));
    for (const size_t replica : chosen) calls.emplace_back(&++calls_[replica], end_call);
  }
  const auto take = [&](size_t part) {
    const Call call = std::move(calls[part]);
    work(models_[chosen[part]], part, chosen.size());
  };

  std::atomic<bool> abandoned = false;
  const auto take_aside = [&](size_t part) {
    const InterruptScope scope([&] { require(!abandoned, "the call was abandoned"); });
    take(part);
  };
  std::vector<std::future<void>> others;
  try {
    for (size_t part = 1; part < chosen.size(); ++part)
      others.push_back(std::async(std::launch::async, take_aside, part));
    take(0);
    for (std::future<void>& other : others) {
      while (other.wait_for(interrupt_period) == std::future_status::timeout) check_interruption();
      other.get();
    }
  } catch (...) {
    abandoned = true;  // The futures wait for their parts as they go.
    throw;
  }
}

}  // namespace weft
