// Hopper's matrix instructions, which four warps issue together and which run while those go on.
//
// Each adds to 64 x N sums the product of 64 x 16 and the transpose of N x 16. Warp w holds rows 16 w to 16 w + 15,
// with every 8 columns in four sums, as `multiply_add` has them.
#pragma once

#include "weft/ops/cuda/tile_copies.cuh"

namespace weft::cuda {

constexpr int warpgroup_size = 4 * warp_size;
constexpr int warpgroup_rows = 64;
constexpr int steps_per_tile = tile_columns / 16;

/// Names 16 columns of a Tile, from a row that is a multiple of 8.
struct TileSlice {
  uint64_t bits;

  template <int Height>
  __device__ TileSlice(const Tile<Height>& tile, int row, int step) {
    constexpr uint64_t eight_rows_apart = uint64_t{sizeof(Tile<8>) / pack_bytes} << 32, shuffled = uint64_t{1} << 62;
    const uint32_t start = (shared_address(&tile) & 0x3ffff) / pack_bytes;                  // Without the block's rank.
    constexpr uint64_t next_columns_apart = uint64_t{sizeof(Tile<64>) / pack_bytes} << 16;  // Read if transposed.
    bits = shuffled | next_columns_apart | eight_rows_apart | (start + row * 8 + step * 2);
  }
};

/// Comes before the first product, and after any other use of its registers.
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for the products, but for those of the last `Pending` commits.
template <int Pending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving a use of `sums` across this point. It does not know that products finish late.
template <int Count>
__device__ void pin(float (&sums)[Count]) {
  WEFT_UNROLL
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// PTX wants each register spelled out.
#define WEFT_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define WEFT_8(i) WEFT_4(i), WEFT_4(i + 4)
#define WEFT_16(i) WEFT_8(i), WEFT_8(i + 8)
#define WEFT_32(i) WEFT_16(i), WEFT_16(i + 16)
#define WEFT_TEN(tens)                                                                                       \
  ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" #tens "6,%" #tens "7,%" #tens \
  "8,%" #tens "9"
#define WEFT_TO_9 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9"
#define WEFT_TO_29 WEFT_TO_9 WEFT_TEN(1) WEFT_TEN(2)
#define WEFT_TO_59 WEFT_TO_29 WEFT_TEN(3) WEFT_TEN(4) WEFT_TEN(5)
#define WEFT_PRODUCT(columns, operands, ...)                                                                     \
  if constexpr (2 * Count == columns && std::is_same_v<T, __half>)                                               \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" operands WEFT_REST:__VA_ARGS__ \
                 : WEFT_INPUTS);                                                                                 \
  else if constexpr (2 * Count == columns)                                                                       \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.bf16.bf16 {" operands WEFT_REST:__VA_ARGS__ \
               : WEFT_INPUTS)

/// Starts a product whose left factor is in registers, laid out as for `multiply_add`. With `Transposed`, the right
/// factor is 16 x N: the slice's first 16 rows, from their first column.
template <class T, bool Transposed = false, int Count>
__device__ void start_product(float (&sums)[Count], const uint32_t (&left)[4], TileSlice right) {
  static_assert(Count == 8 || Count == 16 || Count == 32);
#define WEFT_REST ";"
#define WEFT_INPUTS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right.bits), "n"(int{Transposed})
  WEFT_PRODUCT(16, "%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9,%10,%11}, %12, 1, 1, 1, %13", WEFT_8(0));
  WEFT_PRODUCT(32, WEFT_TO_9 ",%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20, 1, 1, 1, %21", WEFT_16(0));
  WEFT_PRODUCT(64, WEFT_TO_29 ",%30,%31}, {%32,%33,%34,%35}, %36, 1, 1, 1, %37", WEFT_32(0));
#undef WEFT_REST
#undef WEFT_INPUTS
}

/// Starts a product of two factors in shared memory. A `Transposed` one goes on 64 rows further down for each
/// 64 columns. Unless it `Adds`, it replaces the sums.
template <class T, bool Transposed = false, bool Adds = true, int Count>
__device__ void start_product(float (&sums)[Count], TileSlice left, TileSlice right) {
  static_assert(Count == 32 || Count == 64 || Count == 96);
#define WEFT_REST ";"
#define WEFT_INPUTS "l"(left.bits), "l"(right.bits), "n"(int{Transposed}), "n"(int{Adds})
  WEFT_PRODUCT(64, WEFT_TO_29 ",%30,%31}, %32, %33, %35, 1, 1, 0, %34", WEFT_32(0));
  WEFT_PRODUCT(128, WEFT_TO_59 ",%60,%61,%62,%63}, %64, %65, %67, 1, 1, 0, %66", WEFT_32(0), WEFT_32(32));
  WEFT_PRODUCT(192,
               WEFT_TO_59 WEFT_TEN(6) WEFT_TEN(7) WEFT_TEN(8) ",%90,%91,%92,%93,%94,%95}, %96, %97, %99, 1, 1, 0, %98",
               WEFT_32(0), WEFT_32(32), WEFT_32(64));
#undef WEFT_REST
#undef WEFT_INPUTS
}

/// The same for factors in e4m3, of which a slice has 32 columns. Its sums keep only about 14 bits.
template <int Count>
__device__ void start_fp8_product(float (&sums)[Count], TileSlice left, TileSlice right) {
  static_assert(Count == 64 || Count == 96);
#define WEFT_FP8_PRODUCT(columns, operands, ...)                                                        \
  if constexpr (2 * Count == columns)                                                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k32.f32.e4m3.e4m3 {" operands ", 1, 1, 1;" \
               : __VA_ARGS__                                                                            \
               : "l"(left.bits), "l"(right.bits))
  WEFT_FP8_PRODUCT(128, WEFT_TO_59 ",%60,%61,%62,%63}, %64, %65", WEFT_32(0), WEFT_32(32));
  WEFT_FP8_PRODUCT(192, WEFT_TO_59 WEFT_TEN(6) WEFT_TEN(7) WEFT_TEN(8) ",%90,%91,%92,%93,%94,%95}, %96, %97",
                   WEFT_32(0), WEFT_32(32), WEFT_32(64));
#undef WEFT_FP8_PRODUCT
}

#undef WEFT_4
#undef WEFT_8
#undef WEFT_16
#undef WEFT_32
#undef WEFT_TEN
#undef WEFT_TO_9
#undef WEFT_TO_29
#undef WEFT_TO_59
#undef WEFT_PRODUCT

}  // namespace weft::cuda
