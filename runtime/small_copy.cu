// A few words go up as a kernel's argument, and come down by a kernel that writes straight to pinned memory.
#include "weft/runtime/launch.cuh"
#include "weft/runtime/small_copy.h"

namespace weft::cuda {
namespace {

constexpr size_t small_bytes = 4000;

struct SmallArray {
  uint32_t words[small_bytes / sizeof(uint32_t)];
};

/// It never lets the next kernel start early, so what it writes counts as settled, as the copy engine's writes do.
__global__ void __launch_bounds__(1024) write_words(const __grid_constant__ SmallArray array, uint32_t* to) {
  await_inputs();
  to[threadIdx.x] = array.words[threadIdx.x];
  __threadfence();
}

__global__ void copy_words(const uint32_t* from, uint32_t* to, int count) {
  await_inputs();
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
}

bool is_whole_words(const TensorView& view) {
  return (reinterpret_cast<uintptr_t>(view.data) | view.bytes()) % sizeof(uint32_t) == 0;
}

}  // namespace

bool copy_small(const TensorView& from, const TensorView& to, const Context& context) {
  if (!from.contiguous() || !to.contiguous() || !is_whole_words(to)) return false;
  const unsigned words = to.bytes() / sizeof(uint32_t);
  if (to.device.is_cuda()) {
    if (to.bytes() > small_bytes) return false;
    SmallArray array{};
    weft::convert(from.data, from.dtype, array.words, to.dtype, from.elements());
    launch(context, write_words, {1, words}, array, static_cast<uint32_t*>(to.data));
    return true;
  }
  if (to.bytes() > 4 * small_bytes || from.dtype != to.dtype || !is_whole_words(from)) return false;
  cudaPointerAttributes target;
  check(cudaPointerGetAttributes(&target, to.data), "looking at host memory");
  if (target.type != cudaMemoryTypeHost || !target.devicePointer) return false;
  launch(context, copy_words, {1, std::min(words, 1024u)}, static_cast<const uint32_t*>(from.data),
         static_cast<uint32_t*>(target.devicePointer), words);
  return true;
}

}  // namespace weft::cuda
