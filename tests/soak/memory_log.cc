// Asks Linux, glibc, the GPU's driver and the models.
#include "tests/soak/memory_log.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "weft/runtime/require.h"

namespace weft::soak {
namespace {

constexpr double mebibyte = 1 << 20;

size_t resident_bytes() {
  size_t mapped = 0, resident = 0;
  require(std::ifstream("/proc/self/statm") >> mapped >> resident, "cannot read /proc/self/statm");
  return resident * sysconf(_SC_PAGESIZE);
}

size_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace

void MemoryLog::add(int64_t requests, std::span<const Model> models) {
  const Device device = models.front().context().device();
  const double device_free = device.is_cuda() ? cuda::free_bytes(device) / mebibyte : 0;
  if (readings_.empty()) {
    device_free_at_first_ = device_free;
    fmt::print("{:>9} {:>8} {:>9} {:>8} {:>8} {:>8}  (MiB)\n", "requests", "seconds", "resident", "heap", "device",
               "models");
  }
  Reading reading{resident_bytes() / mebibyte, heap_bytes() / mebibyte, device_free_at_first_ - device_free};
  for (const Model& model : models) reading.models += model.memory().total() / mebibyte;
  readings_.push_back(reading);

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  fmt::print("{:>9} {:>8.1f} {:>9.1f} {:>8.1f} {:>8.1f} {:>8.1f}\n", requests, elapsed.count(), reading.resident,
             reading.heap, reading.device, reading.models);
  std::fflush(stdout);
}

void MemoryLog::add_baseline(std::span<const Model> models) {
  double heap = heap_bytes();
  for (const Model& model : models) heap -= model.memory().total();
  baselines_.push_back(heap / mebibyte);
}

void MemoryLog::require_level() const {
  const auto require_flat = [](std::string_view what, double before, double after) {
    constexpr double share = 0.05, least = 2;
    fmt::print("{}: {:.1f} MiB, then {:.1f}.\n", what, before, after);
    require(after <= before + std::max(least, before * share), "memory has not levelled off");
  };
  if (!baselines_.empty()) require_flat("The heap with the same plans", baselines_.front(), baselines_.back());
  const auto earlier = std::span(readings_).first(readings_.size() * 3 / 4 + 1);
  for (const auto& [name, amount] : {std::pair("Resident", &Reading::resident), std::pair("Device", &Reading::device)})
    require_flat(fmt::format("{} memory before the last quarter", name), std::ranges::max(earlier, {}, amount).*amount,
                 readings_.back().*amount);
  fmt::print("Memory has levelled off.\n");
}

}  // namespace weft::soak
