// Times warm calls of the public API.
#pragma once

#include "weft/tools/workloads.h"
#include "weft/weft.h"

namespace weft::tools {

struct Measurement {
  double milliseconds = 0;  ///< The median of one call, with the wait for the device.
  double mean_milliseconds = 0;
  int calls = 0;
  size_t peak_bytes = 0;  ///< Weights, caches and the arena.
  Device device;
  DType dtype = f32;
};

/// Repeats the work on random inputs for about `seconds`. Pixels start on the device and outputs stay there, and
/// generation does not stop at an EOS.
Measurement measure(const Model& model, const Work& work, double seconds);

/// The same for one pre-norm encoder block of ViT-H's size.
Measurement measure_block(const ModelOptions& options, const Work& work, double seconds);

}  // namespace weft::tools
