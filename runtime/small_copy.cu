// A few words go up as a kernel's argument, and come down by a kernel that writes straight to pinned memory.
#include "weft/runtime/launch.cuh"
#include "weft/runtime/small_copy.h"

namespace weft::cuda {
namespace {

constexpr int most_words = 8000;  // A kernel's arguments may have 32,764 bytes.

template <int Capacity>
struct Words {
  uint32_t words[Capacity];
};

/// It never lets the next kernel start early, so what it writes counts as settled, as the copy engine's writes do.
template <int Capacity>
__global__ void write_words(const __grid_constant__ Words<Capacity> array, uint32_t* to, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const uint32_t word = array.words[min(index, count - 1)];
  await_inputs();
  if (index < count) to[index] = word;
  __threadfence();
}

/// A launch takes longer with a larger argument, so there are several sizes.
template <int Capacity = most_words / 8>
void write(const TensorView& from, const TensorView& to, int count, const Context& context) {
  if constexpr (Capacity < most_words)
    if (count > Capacity) return write<2 * Capacity>(from, to, count, context);
  constexpr int threads = 2 * warp_size;  // A processor reads arguments a word at a time.
  Words<Capacity> array{};
  weft::convert(from.data, from.dtype, array.words, to.dtype, from.elements());
  launch(context, write_words<Capacity>, {ceil_div(count, threads), threads}, array, static_cast<uint32_t*>(to.data),
         count);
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
  if (!from.contiguous() || !to.contiguous() || !is_whole_words(to) || to.bytes() > sizeof(Words<most_words>))
    return false;
  const int words = to.bytes() / sizeof(uint32_t);
  if (to.device.is_cuda()) {
    write(from, to, words, context);
    return true;
  }
  if (from.dtype != to.dtype || !is_whole_words(from)) return false;
  cudaPointerAttributes target;
  check(cudaPointerGetAttributes(&target, to.data), "looking at host memory");
  if (target.type != cudaMemoryTypeHost || !target.devicePointer) return false;
  launch(context, copy_words, {1, std::min(words, 1024)}, static_cast<const uint32_t*>(from.data),
         static_cast<uint32_t*>(target.devicePointer), words);
  return true;
}

}  // namespace weft::cuda
