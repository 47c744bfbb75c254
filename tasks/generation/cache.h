// Hands out the state's rows to requests, and grows the state as they are used.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <vector>

#include "weft/tasks/generation/request.h"

namespace weft::generation {

/// A request's share of the state.
struct Lease {
  int32_t cells = 0, source = 0, sums = 0;  ///< Where its runs start.
  std::vector<int32_t> pages;               ///< Those that it has taken so far.
  int64_t promised_pages = 0;
  int64_t used_slots = 0;
};

/// A request is let in only if its longest output is sure to fit, so none is ever thrown out. Yet pages are taken, and
/// memory is allocated, only as tokens come. Calls need the context's lock.
class Cache {
 public:
  /// The programs must have declared their state.
  explicit Cache(Executor& executor);

  /// Makes the next call that needs it look anew at how much memory there is.
  void forget_budget() { budget_.reset(); }
  /// Throws OutOfMemory if the request would not fit even by itself, with an arena of `arena_bytes`.
  void require_room_for(const Request& request, size_t arena_bytes);
  /// Nothing if the request has to wait for room, beside an arena of `arena_bytes`.
  std::optional<Lease> admit(const Request& request, size_t arena_bytes);
  void release(const Lease& lease);
  void release_all();

  int32_t take_slot(Lease& lease);
  /// Grows the state to hold all that has been handed out.
  void grow();

 private:
  static constexpr int64_t page_size = 16;
  enum Kind { slots, sources, cells, sums, kinds };
  using Counts = std::array<int64_t, kinds>;

  /// Runs of indices from 1, by first fit.
  class Runs {
   public:
    int64_t find(int64_t count) const;
    void take(int64_t begin, int64_t count) {
      if (count > 0) ends_[begin] = begin + count;
    }
    void release(int64_t begin) { ends_.erase(begin); }
    int64_t end() const { return ends_.empty() ? 1 : ends_.rbegin()->second; }

   private:
    std::map<int64_t, int64_t> ends_;  // By their beginnings.
  };

  struct Budget {
    size_t available = 0, arena = 0;  // Bytes: what may still be taken, and what the arena has.

    size_t spare(size_t arena_bytes) const;
    size_t arena_growth(size_t arena_bytes) const { return arena_bytes - std::min(arena_bytes, arena); }
  };

  Counts promised() const { return {(1 + promised_pages_) * page_size, sources_.end(), cells_.end(), sums_.end()}; }
  /// Two for each beam, if the model keeps any.
  int64_t sum_rows(const Request& request) const { return unit_bytes_[sums] ? 2 * request.beams() : 0; }
  size_t bytes_of(const Counts& counts) const;
  size_t growth_for(const Counts& counts) const;
  const Budget& budget();

  Executor& executor_;
  Counts unit_bytes_{}, reserved_{};
  std::optional<Budget> budget_;
  size_t promised_arena_ = 0;

  Runs sources_, cells_, sums_;
  std::vector<int32_t> free_pages_;
  int64_t pages_ = 1;  // In use or free. The first holds slot 0.
  int64_t promised_pages_ = 0;
};

}  // namespace weft::generation
