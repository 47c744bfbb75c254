// Reads the CPU affinity and the quotas of control groups.
#include "weft/runtime/cpu_limit.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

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
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // A container may have its own group mounted as the top one. Then the walk meets it last.
    const fs::path mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of(mount / group)) least = std::min(*quota, least.value_or(*quota));
      if (group.empty()) break;
    }
  }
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
