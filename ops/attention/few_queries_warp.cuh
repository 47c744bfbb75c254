// One warp's share of attention for a few queries: some keys, straight from memory in registers, and a softmax of its
// own over them. Lane l has a place `across = l / 4` and a place `along = l % 4` in the tensor cores' operands.
#pragma once

#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/cuda/transfers.cuh"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/softmax/peak.h"

namespace weft::cuda::few_queries {

constexpr int most_queries = 8, run_keys = 16, pack = 8;

__device__ inline int across() { return threadIdx.x % warp_size / 4; }
__device__ inline int along() { return threadIdx.x % 4; }

/// A lane's packs of one head, which `Lanes` lanes take in turn.
template <class T, int Head, int Lanes>
struct HeadPacks {
  static constexpr int count = Head / pack / Lanes;

  __device__ static int column(int p) { return (p * Lanes + (Lanes == 4 ? along() : across())) * pack; }

  /// Where they lie in each row of a matrix. Past the head's `size`, its first pack stands in: a load that has no
  /// condition goes straight to its registers.
  class Places {
   public:
    Places() = default;
    __device__ Places(T* head, int64_t stride, int size) : stride_bytes_(stride * sizeof(T)) {
      WEFT_UNROLL
      for (int p = 0; p < count; ++p) first_[p] = computed_now(head + (column(p) < size ? column(p) : 0));
    }

    __device__ uint4* first(int p) const { return reinterpret_cast<uint4*>(first_[p]); }
    __device__ uint4* at(unsigned row, int p) const {
      uint4* place;
      asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(place) : "r"(row), "r"(stride_bytes_), "l"(first_[p]));
      __builtin_assume(__isGlobal(place));
      return place;
    }

   private:
    T* first_[count];
    unsigned stride_bytes_;
  };

  __device__ void load_first(const Places& places) {
    WEFT_UNROLL
    for (int p = 0; p < count; ++p) packs[p] = load_pack(places.first(p), true);
  }

  __device__ void stream(const Places& places, int row, CachePolicy policy) {
    WEFT_UNROLL
    for (int p = 0; p < count; ++p) packs[p] = stream_pack(places.at(row, p), true, policy);
  }

  __device__ void store(const Places& places, int row) const {
    WEFT_UNROLL
    for (int p = 0; p < count; ++p) *places.at(row, p) = packs[p];
  }

  uint4 packs[count];
};

/// A query or a key. The order of the columns in a dot product is any, if both factors share it.
template <class T, int Head>
struct DotFactor : HeadPacks<T, Head, 4> {
  __device__ void pad_with_zeros(int size) {
    WEFT_UNROLL
    for (int p = 0; p < this->count; ++p)
      if (this->column(p) >= size) this->packs[p] = {};
  }

  /// Of query `across` with the keys `2 along` and the next, where `keys` is key `across`. Half of the query's columns
  /// stand in the lower rows of the operand, so that no register is filled with zeros.
  __device__ float2 dot(const DotFactor& keys) const {
    float upper[4] = {}, lower[4] = {};
    WEFT_UNROLL
    for (int p = 0; p < Head / 32; ++p) {
      const uint4 &q = this->packs[p], &k = keys.packs[p];
      multiply_add<T>(upper, {q.x, q.z, q.y, q.w}, k.x, k.y);
      multiply_add<T>(lower, {q.x, q.z, q.y, q.w}, k.z, k.w);
    }
    return {upper[0] + lower[2], upper[1] + lower[3]};
  }
};

template <class T, int Head>
struct ValueFactor : HeadPacks<T, Head, 8> {
  __device__ uint32_t pair(int j) const { return (&this->packs[j / 4].x)[j % 4]; }
};

template <class T, int Head>
struct KeysAndValues {
  typename DotFactor<T, Head>::Places keys;
  typename ValueFactor<T, Head>::Places values;
};

/// The keys and values that a warp holds at a time, in runs of 16.
template <class T, int Head>
struct HeldKeys {
  static constexpr int runs = 128 / Head, count = runs * run_keys;

  DotFactor<T, Head> keys[runs][2];      // Key `across` and the one 8 after it.
  ValueFactor<T, Head> values[runs][4];  // Those of `key_of`.

  /// The key of a lane's score `i`.
  __device__ static int key_of(int i) { return i / 2 * 8 + 2 * along() + i % 2; }

  /// Lane l says in which row its key `l % count` lies.
  __device__ void load(const KeysAndValues<T, Head>& all, int own_row, CachePolicy policy) {
    const auto row_of = [&](int key) { return __shfl_sync(all_lanes, own_row, key); };
    WEFT_UNROLL
    for (int i = 0; i < 2 * runs; ++i) keys[i / 2][i % 2].stream(all.keys, row_of(8 * i + across()), policy);
    WEFT_UNROLL
    for (int i = 0; i < 4 * runs; ++i) values[i / 4][i % 4].stream(all.values, row_of(key_of(i)), policy);
  }
};

/// What one warp, or one block, found for one query.
template <int Head>
struct alignas(16) Partial {
  float sums[Head];
  float2 peak_and_mass;  ///< Scores are in units of log 2.
};

/// A lane has the peak and a part of the mass of query `across`, and some sums of the queries `2 along` and the next.
template <class T, int Head>
class RunningSoftmax {
 public:
  using Held = HeldKeys<T, Head>;
  using Scores = float[4 * Held::runs];

  /// Starts with one key, in place of none.
  __device__ void start_with(float score, const ValueFactor<T, Head>& value) {
    peak_ = score, mass_ = along() == 0;
    WEFT_UNROLL
    for (int j = 0; j < Head / 16; ++j) {
      const float2 pair = widen_pair<T>(value.pair(j));
      sums_[j][0] = sums_[j][1] = pair.x, sums_[j][2] = sums_[j][3] = pair.y;
    }
  }

  __device__ void add(Scores& scores, const Held& held) {
    float peak = peak_;
    WEFT_UNROLL
    for (const float score : scores) peak = fmaxf(peak, score);
    peak = warp_reduce(peak, Max(), 4);
    const float decay = DeviceMath::exp2(peak_ - peak);
    const float decays[] = {__shfl_sync(all_lanes, decay, 8 * along()), __shfl_sync(all_lanes, decay, 8 * along() + 4)};
    peak_ = peak, mass_ *= decay;
    WEFT_UNROLL
    for (float& score : scores) mass_ += score = DeviceMath::exp2(score - peak);
    WEFT_UNROLL
    for (int i = 0; i < Head / 4; ++i) sums_[i / 4][i % 4] *= decays[i % 2];
    WEFT_UNROLL
    for (int run = 0; run < Held::runs; ++run) {
      const float* weights = scores + 4 * run;
      const uint32_t low = round_pair<T>(weights[0], weights[1]), high = round_pair<T>(weights[2], weights[3]);
      WEFT_UNROLL
      for (int j = 0; j < Head / 16; ++j) {
        const auto column = [&](int key, int side) {
          return __byte_perm(held.values[run][key].pair(j), held.values[run][key + 1].pair(j), side ? 0x7632 : 0x5410);
        };
        multiply_add<T>(sums_[j], {column(0, 0), column(0, 1), column(2, 0), column(2, 1)}, low, high);
      }
    }
  }

  /// Writes the Partial of each of `queries`. They lie `stride` apart.
  __device__ void hand_in(Partial<Head>* partials, int stride, int queries) const {
    WEFT_UNROLL
    for (int i = 0; i < Head / 16; ++i) {
      const int side = i % 2, query = 2 * along() + side, j = i - side;
      if (query < queries)
        *reinterpret_cast<float4*>(partials[query * stride].sums + j / 4 * 64 + across() * pack + j % 4 * 2) = {
            sums_[j][side], sums_[j][2 + side], sums_[j + 1][side], sums_[j + 1][2 + side]};
    }
    const float mass = warp_reduce(mass_, Sum(), 4);
    if (along() == 0 && across() < queries) partials[across() * stride].peak_and_mass = {peak_, mass};
  }

 private:
  float peak_ = lowest_peak, mass_ = 0;
  // For each pair of a ValueFactor: its first column for both queries, then its second.
  float sums_[Head / 16][4] = {};
};

}  // namespace weft::cuda::few_queries
