// The table and the places of a PagedCache, as kernels read them: no index leads outside its tensor.
#pragma once

#include <algorithm>

#include "weft/ops/rows.h"

namespace weft {

[[noreturn]] void refuse_index(const char* what, int32_t index, int32_t last);

/// An `index` from 0 to `last`. Any other is an error on the CPU. The GPU cannot throw, and takes a spare row's zero.
WEFT_HOST_DEVICE inline int32_t checked_index([[maybe_unused]] const char* what, int32_t index, int32_t last) {
  if (static_cast<uint32_t>(index) <= static_cast<uint32_t>(last)) return index;
#ifdef __CUDA_ARCH__
  return 0;
#else
  refuse_index(what, index, last);
#endif
}

class SlotLists {
 public:
  /// One row of `PagedCache::places`.
  struct Place {
    int32_t list, earlier, slot;
  };

  SlotLists(const TensorView& table, const TensorView& places, int64_t slots)
      : table(static_cast<const int32_t*>(table.data)),
        places_(static_cast<const Place*>(places.data)),
        cells_(std::min<int64_t>(table.elements(), INT32_MAX)),
        last_slot_(std::min<int64_t>(slots - 1, INT32_MAX)) {}

  WEFT_HOST_DEVICE Place place(int row) const {
    const Place given = places_[row];
    const int32_t earlier = checked_index("the length of a list of slots", given.earlier, cells_);
    return {checked_index("the start of a list of slots", given.list, cells_ - earlier), earlier, checked(given.slot)};
  }
  WEFT_HOST_DEVICE int32_t checked(int32_t slot) const { return checked_index("a slot", slot, last_slot_); }
  /// The slot of a row's earlier `token`.
  WEFT_HOST_DEVICE int32_t slot(const Place& place, int token) const { return checked(table[place.list + token]); }

  const int32_t* table;  ///< Its slots are not checked.

 private:
  const Place* places_;
  int32_t cells_, last_slot_;
};

}  // namespace weft
