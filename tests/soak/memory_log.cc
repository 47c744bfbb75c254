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

}  // namespace

void MemoryLog::add(int64_t requests, std::span<const Model> models) {
  const Device device = models.front().context().device();
  const double device_free = device.is_cuda() ? cuda::free_bytes(device) / mebibyte : 0;
  if (readings_.empty()) {
    device_free_at_first_ = device_free;
    fmt::print("{:>9} {:>8} {:>9} {:>8} {:>8} {:>8}  (MiB)\n", "requests", "seconds", "resident", "heap", "device",
               "models");
  }
  const struct mallinfo2 heap = mallinfo2();
  Reading reading{resident_bytes() / mebibyte, (heap.uordblks + heap.hblkhd) / mebibyte,
                  device_free_at_first_ - device_free};
  for (const Model& model : models) reading.models += model.memory().total() / mebibyte;
  readings_.push_back(reading);

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  fmt::print("{:>9} {:>8.1f} {:>9.1f} {:>8.1f} {:>8.1f} {:>8.1f}\n", requests, elapsed.count(), reading.resident,
             reading.heap, reading.device, reading.models);
  std::fflush(stdout);
}

void MemoryLog::require_level() const {
  constexpr double share = 0.05, least = 4;
  const auto first_half = std::span(readings_).first(readings_.size() / 2 + 1);
  for (const auto& [name, amount] : {std::pair("resident", &Reading::resident), std::pair("heap", &Reading::heap),
                                     std::pair("device", &Reading::device)}) {
    const double before = std::ranges::max(first_half, {}, amount).*amount, after = readings_.back().*amount;
    require(after <= before + std::max(least, before * share),
            "{} memory grew from {:.1f} to {:.1f} MiB in the last half", name, before, after);
  }
  fmt::print("Memory has levelled off.\n");
}

}  // namespace weft::soak
