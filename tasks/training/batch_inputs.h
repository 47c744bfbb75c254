// The part of a Batch that a model reads.
#pragma once

#include "weft/tasks/requests.h"
#include "weft/tasks/training/batch.h"

namespace weft {

/// Views of `batch`.
inline PackedBatch inputs_of(const Batch& batch) {
  return {batch.ids,    batch.lengths, batch.type_ids, batch.target_ids, batch.target_lengths,
          batch.pixels, batch.features};
}

}  // namespace weft
