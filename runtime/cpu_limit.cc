// Reads the CPU affinity and the quotas of control groups.
#include "weft/runtime/cpu_limit.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "weft/runtime/control_groups.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

/// With no limit, version 2 has "max" for its quota, and version 1 has -1.
std::optional<double> quota_of(const fs::path& group) {
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> least;
  for (const fs::path& group : control_groups("cpu", root))
    if (const auto quota = quota_of(group)) least = std::min(*quota, least.value_or(*quota));
  return least;
}

int usable_cpus() {
  cpu_set_t set;
  const double cpus =
      sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : std::thread::hardware_concurrency();
  // Rounded down: threads that overspend a quota are all stopped until its next period.
  return std::max(1, static_cast<int>(std::min(cpus, cpu_quota().value_or(cpus))));
}

}  // namespace weft
