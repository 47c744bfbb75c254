// The CRC-32 of zip and PNG.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "weft/runtime/tensor_view.h"

namespace weft {

/// Continues the checksum `before`.
uint32_t checksum_of(std::span<const std::byte> bytes, uint32_t before = 0);

/// Of a contiguous tensor on the host.
inline uint32_t checksum_of(const TensorView& tensor, uint32_t before = 0) {
  return checksum_of(std::span(static_cast<const std::byte*>(tensor.data), tensor.bytes()), before);
}

/// As `checksum_of`, on several threads if there are many megabytes. With 0, there is one for each CPU.
uint32_t checksum_in_parallel(std::span<const std::byte> bytes, int threads = 0);

}  // namespace weft
