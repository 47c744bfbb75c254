// Places values of known lifetimes in one arena.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "weft/memory/buffer.h"

namespace weft {

/// Bytes that must hold their values from step `first` through step `last`.
struct Block {
  size_t size = 0;
  int first = 0, last = 0;
  size_t alignment = buffer_alignment;
  /// An earlier block in which this one lies, `offset` bytes in. It keeps that block alive.
  std::optional<int> ancestor;
  size_t offset = 0;
};

struct Placement {
  std::vector<size_t> offsets;  ///< One for each block.
  size_t size = 0;
  size_t peak_live = 0;  ///< The most bytes that are alive at one step: a bound from below on `size`.
};

/// Gives no byte to two roots that are alive at the same step.
Placement place(std::span<const Block> blocks);

}  // namespace weft
