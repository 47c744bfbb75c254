// The accounting of the cache's memory.
#include "weft/tasks/generation/cache.h"

#include <algorithm>

#include "weft/runtime/require.h"
#include "weft/tasks/generation/programs.h"

namespace weft::generation {
namespace {

constexpr std::array symbols = {slots_symbol, sources_symbol, cells_symbol, sums_symbol};

bool has_indices(std::span<const int64_t> counts) { return std::ranges::max(counts) < INT32_MAX; }

}  // namespace

int64_t Cache::Runs::find(int64_t count) const {
  int64_t free = 1;
  for (const auto& [begin, end] : ends_) {
    if (begin - free >= count) break;
    free = end;
  }
  return free;
}

Cache::Cache(Executor& executor) : executor_(executor) {
  const std::lock_guard lock(executor.context());
  for (int kind = 0; kind < kinds; ++kind) {
    unit_bytes_[kind] = executor.bytes_per(symbols[kind]);
    reserved_[kind] = executor.reserved(symbols[kind]);
  }
}

size_t Cache::bytes_of(const Counts& counts) const {
  size_t bytes = 0;
  for (int kind = 0; kind < kinds; ++kind) bytes += counts[kind] * unit_bytes_[kind];
  return bytes;
}

size_t Cache::growth_for(const Counts& counts) const {
  Counts missing{};
  for (int kind = 0; kind < kinds; ++kind) missing[kind] = std::max<int64_t>(0, counts[kind] - reserved_[kind]);
  return bytes_of(missing);
}

/// What there is to grow into. What the arena has beyond `arena_bytes` counts, since it gives way to the state. A tenth
/// is left for the old tensor that lives beside a grown one, and for the driver.
size_t Cache::Budget::spare(size_t arena_bytes) const {
  return (available + arena - std::min(arena, arena_bytes)) / 10 * 9;
}

// Asking the device is slow, so it is done only when the state may have to grow.
const Cache::Budget& Cache::budget() {
  if (!budget_) budget_ = Budget{executor_.available_bytes(), executor_.memory().arena};
  return *budget_;
}

void Cache::require_room_for(const Request& request, size_t arena_bytes) {
  const Counts alone = {page_size + round_up(request.slots(), page_size), 1 + std::ssize(request.opening().source),
                        1 + request.cells(), 1 + sum_rows(request)};
  const size_t growth = growth_for(alone);
  if (growth == 0 || (has_indices(alone) && growth <= budget().spare(arena_bytes))) return;
  constexpr double mebibyte = 1 << 20;
  const size_t room = bytes_of(alone) - growth + (has_indices(alone) ? budget().spare(arena_bytes) : 0);
  throw OutOfMemory(
      fmt::format("{} new tokens with num_beams {} need a cache of {:.1f} MiB, but there is room for {:.1f} MiB",
                  request.opening().limit, request.beams(), bytes_of(alone) / mebibyte, room / mebibyte));
}

std::optional<Lease> Cache::admit(const Request& request, size_t arena_bytes) {
  const int64_t pages = ceil_div(request.slots(), page_size), source_rows = std::ssize(request.opening().source);
  const int64_t source = source_rows ? sources_.find(source_rows) : 0, first_cell = cells_.find(request.cells());
  Counts counts = promised();
  counts[slots] += pages * page_size;
  counts[sources] = std::max(counts[sources], source + source_rows);
  counts[cells] = std::max(counts[cells], first_cell + request.cells());
  const int64_t first_sum = sums_.find(sum_rows(request));
  counts[sums] = std::max(counts[sums], first_sum + sum_rows(request));
  if (!has_indices(counts)) return std::nullopt;
  if (const size_t growth = growth_for(counts); growth > 0 || arena_bytes > promised_arena_) {
    const size_t spare = budget().spare(arena_bytes), needed = growth + budget().arena_growth(arena_bytes);
    const size_t lacking = needed - std::min(needed, spare);
    // The size of the arena is on the safe side, and must not keep out a request that has nothing to wait for.
    if (growth > spare || (lacking > 0 && promised_pages_ > 0)) return std::nullopt;
    promised_arena_ = arena_bytes - lacking;
  }

  promised_pages_ += pages;
  sources_.take(source, source_rows);
  cells_.take(first_cell, request.cells());
  sums_.take(first_sum, sum_rows(request));
  Lease lease{.cells = static_cast<int32_t>(first_cell),
              .source = static_cast<int32_t>(source),
              .sums = static_cast<int32_t>(first_sum),
              .promised_pages = pages};
  lease.pages.reserve(pages);
  return lease;
}

void Cache::release(const Lease& lease) {
  promised_pages_ -= lease.promised_pages;
  // Pages that never got their memory are forgotten, or every later `grow` would fail over them again.
  pages_ = std::clamp<int64_t>(reserved_[slots] / page_size, 1, pages_);
  std::copy_if(lease.pages.rbegin(), lease.pages.rend(), std::back_inserter(free_pages_),
               [&](int32_t page) { return page < pages_; });
  if (promised_pages_ == 0) free_pages_.clear(), pages_ = 1;
  sources_.release(lease.source);
  cells_.release(lease.cells);
  sums_.release(lease.sums);
}

void Cache::release_all() {
  sources_ = cells_ = sums_ = {};
  free_pages_.clear();
  pages_ = 1;
  promised_pages_ = 0;
}

int32_t Cache::take_slot(Lease& lease) {
  const int64_t place = lease.used_slots++ % page_size;
  if (place == 0) {
    if (free_pages_.empty()) free_pages_.push_back(pages_++);
    lease.pages.push_back(free_pages_.back());
    free_pages_.pop_back();
  }
  return lease.pages.back() * page_size + place;
}

void Cache::grow() {
  constexpr int64_t least_bytes = 1 << 16;
  const Counts needed = {pages_ * page_size, sources_.end(), cells_.end(), sums_.end()};
  for (int kind = 0; kind < kinds; ++kind) {
    if (needed[kind] <= reserved_[kind]) continue;
    // Growing drops every plan, so it takes more than is needed: from what is promised, and from half of what is not.
    forget_budget();
    const int64_t unit = std::max<int64_t>(unit_bytes_[kind], 1), sure = std::max(needed[kind], promised()[kind]);
    const size_t spare = budget().spare(promised_arena_);
    const size_t owed = growth_for(promised()) + budget().arena_growth(promised_arena_);
    const int64_t slack = (spare - std::min(spare, owed)) / 2 / unit;
    const int64_t wanted = std::max({std::min(2 * needed[kind], sure), reserved_[kind] * 3 / 2, least_bytes / unit});
    const int64_t count = std::min({wanted, sure + slack, int64_t{INT32_MAX}});
    executor_.reserve(std::string(symbols[kind]), count);
    reserved_[kind] = count;
    forget_budget();
  }
}

}  // namespace weft::generation
