// Hopper's copy engine, which moves tiles of a matrix to and from shared memory, and the barriers that count its bytes.
#pragma once

#include <cuda.h>

#include "weft/ops/cuda/tensor_cores.cuh"
#include "weft/runtime/error.h"

// Kernels that use these are compiled to a trap for other GPUs, and never chosen there.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define WEFT_IS_HOPPER 1
#else
#define WEFT_IS_HOPPER 0
#endif

namespace weft::cuda {

constexpr int tile_columns = 64;

/// 16-bit elements in shared memory. Each row's packs are shuffled, so that a column of packs lies in all banks.
template <int Height>
struct alignas(1024) Tile {
  uint4 packs[Height][tile_columns * 2 / pack_bytes];

  __device__ uint4* pack(int row, int index) { return &packs[row][index ^ row % 8]; }
};

/// Describes an array of 16-bit elements, innermost axis first, for copies of a `box` to and from a Tile. What a copy
/// would read outside the array is zero, and what it would write there is dropped. A kernel takes it as
/// `__grid_constant__`.
template <int Rank>
CUtensorMap tensor_map(void* data, const cuuint64_t (&sizes)[Rank], const cuuint64_t (&stride_bytes)[Rank - 1],
                       const cuuint32_t (&box)[Rank]) {
  static const auto encode = [] {
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault),
          "finding the driver's tensor maps");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  CUtensorMap map;
  if (encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, Rank, data, sizes, stride_bytes, box, steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
    throw Error("CUDA cannot copy tiles of an array of shape " +
                to_string(Shape(std::rbegin(sizes), std::rend(sizes))));
  return map;
}

/// For a matrix with aligned rows, and copies of `height` rows at a time. Two 8-bit elements count as one.
inline CUtensorMap tile_map(const TensorView& matrix, uint32_t height) {
  const size_t element = size_of(matrix.dtype);
  return tensor_map<2>(matrix.data, {matrix.width() * element / 2, cuuint64_t(matrix.rows())},
                       {matrix.row_stride().value() * element}, {tile_columns, height});
}

/// The address that `pointer`, in this block's shared memory, has in another block of the cluster.
__device__ inline uint32_t address_in_block(const void* pointer, int rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)), "r"(rank));
  return address;
}

/// All threads of the cluster meet. It orders no memory, but for the set-up of barriers.
__device__ inline void meet_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

/// All threads of the cluster meet, and then see what each has written.
__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

/// True in one lane of a warp, in a way that lets the compiler keep that lane's addresses in uniform registers.
__device__ inline bool is_elected_lane() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

/// A barrier in shared memory. A phase ends when all its arrivals, and all the bytes that they announced, have come.
class Barrier {
 public:
  /// Others may use it after the block, or the cluster, has next met.
  __device__ void set_up(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;" ::"r"(address()),
                 "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory"); }

  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  __device__ void arrive_in_block(int rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(this, rank)) : "memory");
  }

  /// Waits for the end of `phase`, which is the current one or the one before. They count from 0; phase -1 has ended.
  __device__ void wait(unsigned phase) {
    asm volatile(
        "{ .reg .pred ended;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra again; }" ::"r"(address()),
        "r"(phase % 2)
        : "memory");
  }

  __device__ uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Starts to copy the tile whose corner is at `row` and `column`. `barrier` counts its bytes.
__device__ inline void load_tile(void* to, const CUtensorMap& map, int row, int column, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(barrier.address())
      : "memory");
}

/// The same from an array of four axes, with the innermost coordinate first.
__device__ inline void load_tile(void* to, const CUtensorMap& map, int4 corner, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], "
      "[%6];" ::"r"(shared_address(to)),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(barrier.address())
      : "memory");
}

/// From a matrix, to the same place and barrier in each block of the cluster that has its bit in `ranks`.
__device__ inline void broadcast_tile(void* to, const CUtensorMap& map, int row, int column, Barrier& barrier,
                                      uint16_t ranks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(barrier.address()), "h"(ranks)
      : "memory");
}

/// Starts to write `values` to the same place as `to` in the block `rank`, whose `barrier` counts their bytes.
__device__ inline void send(float4* to, int rank, float4 values, Barrier& barrier) {
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
                   address_in_block(to, rank)),
               "r"(address_in_block(&barrier, rank)), "f"(values.x), "f"(values.y), "f"(values.z), "f"(values.w)
               : "memory");
}

__device__ inline void send(float2* to, int rank, float2 values, Barrier& barrier) {
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%2, %3}, [%1];" ::"r"(
                   address_in_block(to, rank)),
               "r"(address_in_block(&barrier, rank)), "f"(values.x), "f"(values.y)
               : "memory");
}

/// Lets the copy engine see what this thread has written to shared memory.
__device__ inline void publish_to_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void store_tile(const void* from, const CUtensorMap& map, int row, int column) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];" ::"l"(&map),
               "r"(shared_address(from)), "r"(column), "r"(row)
               : "memory");
}

/// Waits until this thread's `store_tile`s have read their shared memory.
__device__ inline void await_stored_tiles() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

/// The reverse of `load_matrices`.
__device__ inline void store_matrices(void* row, const uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(row)),
               "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

}  // namespace weft::cuda
