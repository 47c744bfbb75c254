// Reads Linux's accounts of memory.
#include "weft/runtime/host_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "weft/runtime/control_groups.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

/// The number after the word `key`, or with no key, at the start of the file.
std::optional<size_t> number_in(const fs::path& file, std::string_view key = "") {
  std::ifstream words(file);
  for (std::string word; word != key && words >> word;) continue;
  size_t number = 0;
  return words >> number ? std::optional(number) : std::nullopt;
}

size_t less(size_t whole, size_t part) { return whole - std::min(whole, part); }

/// What one version of cgroups calls its accounts.
struct Accounts {
  const char *limit, *use, *active_files, *inactive_files;
};
constexpr Accounts versions[] = {
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file"},
    {"memory.max", "memory.current", "active_file", "inactive_file"}};

/// What `group` leaves of `bytes`.
size_t left_by(const fs::path& group, size_t bytes) {
  for (const Accounts& accounts : versions) {
    const std::optional<size_t> limit = number_in(group / accounts.limit);
    if (!limit) continue;
    const size_t use = number_in(group / accounts.use).value_or(0);
    if (less(*limit, use) >= bytes) break;  // The statistics are slow to read, and could only add to it.
    const auto statistic = [&](const char* key) { return number_in(group / "memory.stat", key).value_or(0); };
    const size_t cached = statistic(accounts.active_files) + statistic(accounts.inactive_files);
    return std::min(bytes, less(*limit, less(use, cached)));
  }
  return bytes;
}

}  // namespace

size_t available_host_bytes(const fs::path& root) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const std::optional<size_t> kibibytes = number_in(root / "proc/meminfo", "MemAvailable:");
  size_t bytes = kibibytes ? *kibibytes << 10 : sysconf(_SC_AVPHYS_PAGES) * page;
  for (const fs::path& group : control_groups("memory", root)) bytes = left_by(group, bytes);
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
    bytes = std::min(bytes, less(space.rlim_cur, number_in(root / "proc/self/statm").value_or(0) * page));
  return bytes;
}

}  // namespace weft
