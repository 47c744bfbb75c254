// CUDA's calls that lock host memory where it is. memory/pin.h owns and counts their use.
#pragma once

#include <cstddef>

#include "weft/runtime/device.h"

namespace weft::cuda {

/// For every GPU. No part of the bytes may be pinned already.
void register_host(Device device, void* data, size_t bytes);
/// Failures are ignored, as for all memory that is released.
void unregister_host(Device device, void* data) noexcept;
/// Where kernels find a byte of host memory, or null if it is not pinned.
void* device_address(Device device, const void* data);

}  // namespace weft::cuda
