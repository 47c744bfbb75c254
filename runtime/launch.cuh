// Launches kernels so that each may start while the one ahead of it is still running.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>

#include "weft/runtime/context.h"
#include "weft/runtime/cuda_status.h"
#include "weft/runtime/error.h"

namespace weft::cuda {

constexpr int warp_size = 32;
constexpr unsigned all_lanes = ~0u;
constexpr int largest_cluster = 8;
constexpr int64_t most_blocks_along_x = INT32_MAX, most_blocks_along_y = 65535;  // Along z as along y.
/// For the kernels of a step of decoding. Loads in flight need room in L1, and the next kernel needs some shared memory
/// to start beside this one.
constexpr int decoding_shared_percent = 25;

/// Tells the compiler that all lanes have the same `value`. What follows from it then takes none of their registers.
__device__ inline int uniform(int value) { return __shfl_sync(all_lanes, value, 0); }

#if __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "Weft's kernels for Hopper need the architecture 90a, not 90"
#endif

/// The compute capability for which kernels are chosen: that of the code which this build has for the GPU.
inline int capability(const Context& context) {
  int best = 75;
  for (const int built : {__CUDA_ARCH_LIST__})
    if (const int level = built / 10, gpu = context.gpu().capability; level == 90 ? gpu == 90 : level <= gpu)
      best = std::max(best, level);
  return context.options().general_kernels ? 75 : best;
}

/// Lets the next kernel start. It does so once every block of this one has called this, or has ended.
__device__ inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Waits until the kernels ahead have ended. Before this, a kernel writes nothing and reads only settled operands;
/// each block or cluster calls it before it ends. What is read after it must not be `__restrict__`, or it may move up.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The first statement of a kernel that has nothing to do early.
__device__ inline void begin_kernel() {
  release_next_kernel();
  await_inputs();
}

/// Unlike a dim3, it does not wrap a count that is too large.
struct Extent {
  int64_t x, y, z;

  Extent(int64_t x, int64_t y = 1, int64_t z = 1) : x(x), y(y), z(z) {}

  dim3 checked() const {
    if (x > most_blocks_along_x || std::max(y, z) > most_blocks_along_y)
      throw Error("a tensor is too large for the GPU: its kernel would need " + to_string(Shape{x, y, z}) + " blocks");
    return dim3(x, y, z);
  }
};

struct Grid {
  Extent blocks, threads;
  size_t shared_bytes = 0;
  int cluster = 1;  ///< Blocks along x that run together and can reach each other's shared memory.
  /// How much of a processor's L1 should be shared memory. Kernels that divide it differently overlap less.
  std::optional<int> shared_percent;
};

template <class... Parameters, class... Arguments>
void launch(const Context& context, void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  // The limit belongs to the kernel, not to this launch, so all threads set the same one: the highest.
  constexpr size_t default_shared_bytes = 32 << 10;
  if (grid.shared_bytes > default_shared_bytes) {
    cudaFuncAttributes needs;
    check(cudaFuncGetAttributes(&needs, kernel), "asking for shared memory");
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               context.gpu().shared_bytes - needs.sharedSizeBytes),
          "asking for shared memory");
  }
  if (grid.shared_percent)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, *grid.shared_percent),
          "dividing the cache");
  cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                       {cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  // Other GPUs run code that was compiled for an older one, in which nothing waits.
  const unsigned count = capability(context) != 90 ? 0 : grid.cluster > 1 ? 2 : 1;
  const cudaLaunchConfig_t config{
      grid.blocks.checked(), grid.threads.checked(), grid.shared_bytes, context.stream(), attributes, count};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class Body>
__global__ void each_index(int64_t count, Body body) {
  begin_kernel();
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}

/// Calls `body(i)` on the device for each i below `count`, a thread each.
template <class Body>
void launch_each(const Context& context, int64_t count, const Body& body) {
  constexpr int threads = 256;
  launch(context, each_index<Body>, {ceil_div(count, threads), threads}, count, body);
}

/// Calls `visitor(T{})` with the device's type for a float `dtype`.
template <class Visitor>
decltype(auto) visit_float(DType dtype, const Visitor& visitor) {
  if (dtype == f16) return visitor(__half{});
  if (dtype == bf16) return visitor(__nv_bfloat16{});
  return visitor(float{});
}

}  // namespace weft::cuda
