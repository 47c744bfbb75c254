// Copies from ordinary host memory to a GPU without waiting for the GPU.
#pragma once

#include <list>

#include "weft/runtime/cuda.h"
#include "weft/runtime/tensor_view.h"

namespace weft {

/// Converts a tensor piece by piece into a ring of pinned buffers, each of which travels while the next is filled.
/// The ring grows while the GPU is behind, so that the next batch of images is ready when the step before it ends.
class Uploader {
 public:
  /// Both tensors are contiguous.
  void upload(const TensorView& from, const TensorView& to, cuda::Stream stream, ThreadPool& pool);

 private:
  struct Stage {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
    std::shared_ptr<CUevent_st> sent;
  };

  Stage& take_stage(Device device, size_t bytes);

  std::list<Stage> stages_;  // The one that was sent first comes first.
};

}  // namespace weft
