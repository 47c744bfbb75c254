// Copies from ordinary host memory to a GPU without waiting for the GPU.
#pragma once

#include <array>

#include "weft/runtime/cuda.h"
#include "weft/runtime/tensor_view.h"

namespace weft {

/// Converts a tensor piece by piece into a ring of pinned buffers, each of which travels while the next is filled.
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

  std::array<Stage, 8> stages_;
  size_t next_ = 0;
};

}  // namespace weft
