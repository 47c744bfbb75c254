// Adds each run of a kernel to its site.
#include "weft/graph/profile.h"

#include "weft/runtime/require.h"

namespace weft {

void Profile::record(const Site& run) {
  const double end = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const std::string key = fmt::format("{} {} {} {} {}", run.scope, run.op, run.device, run.dtype, run.shape);
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = numbers_.emplace(key, std::ssize(sites_));
  if (is_new) sites_.push_back({run.scope, run.op, run.device, run.dtype, run.shape});
  Site& site = sites_[entry->second];
  ++site.runs, site.seconds += run.seconds;
  site.cost.flops += run.cost.flops, site.cost.bytes += run.cost.bytes;
  if (runs_.size() < most_runs) runs_.push_back({entry->second, end - run.seconds, run.seconds});
}

std::vector<Profile::Site> Profile::sites() const {
  const std::lock_guard lock(mutex_);
  return sites_;
}

std::vector<Profile::Run> Profile::runs() const {
  const std::lock_guard lock(mutex_);
  return runs_;
}

}  // namespace weft
