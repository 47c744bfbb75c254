// Ownership of what CUDA and its libraries hand out.
#pragma once

#include <memory>

#include "weft/runtime/cuda.h"

namespace weft::cuda {

Device current_device();

/// The last owner, on whatever thread, calls `release(resource)` with the device current that is so now. Otherwise CUDA
/// would make a context on GPU 0 for it.
template <class T, class Release>
std::shared_ptr<T> own(T* resource, Release release) {
  return {resource, [device = current_device(), release](T* owned) {
            try {
              const DeviceScope scope(device);
              release(owned);
            } catch (const std::exception&) {  // The process is ending, or the device has already reported a failure.
            }
          }};
}

}  // namespace weft::cuda
