// Attention for a step of decoding, which is bound by latency and by the bytes of the cache.
//
// A block owns one head of one list of keys, with the queries that share it: the heads of a group, or the beams of a
// source. Eight of those at a time are the rows of its tensor core products. Each warp takes every so-many-th run of 16
// keys straight into registers, the first of them before the queries exist, and keeps a softmax of its own.
// The warps are merged at the end. On Hopper, the blocks of a cluster share out a long list, and are merged in turn.
// A head is padded with zeros to `Head` elements.
#pragma once

#include <cooperative_groups.h>
#include <bit>

#include "weft/ops/attention/key_lists.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/cuda/tensor_cores.cuh"
#include "weft/ops/elementwise/activation.h"

namespace weft::cuda::few_queries {

constexpr int most_queries = 8, most_warps = 8, run_keys = 16, pack = 8;

/// Lane l has a place `across = l / 4` and a place `along = l % 4` in a tensor core's operands.
__device__ inline int across() { return threadIdx.x % warp_size / 4; }
__device__ inline int along() { return threadIdx.x % 4; }

/// A lane's part of a head, as the factor of a dot product. The order of the columns is any, if both factors share it.
template <int Head>
struct DotFactor {
  uint4 packs[Head / 32] = {};

  template <class T>
  __device__ void load(const T* head, int size) {
    WEFT_UNROLL
    for (int p = 0; p < Head / 32; ++p)
      if (const int column = (4 * p + along()) * pack; column < size)
        packs[p] = *reinterpret_cast<const uint4*>(head + column);
  }
};

/// A lane's part of 16 keys and values.
template <class T, int Head>
struct Run {
  DotFactor<Head> keys[2];          // Keys `across` and 8 after it.
  uint4 values[4][Head / 64] = {};  // Pack `across` of each 64 columns, of the keys `key_of(i)`.

  __device__ static int key_of(int i) { return i / 2 * 8 + 2 * along() + i % 2; }

  /// `row_of(key)` is where a key of the run lies, or negative if it is not to be loaded. The whole warp calls it.
  template <class RowOf>
  __device__ void load(const Rows<T>& all_keys, const Rows<T>& all_values, int head_column, int size,
                       const RowOf& row_of) {
    WEFT_UNROLL
    for (int h = 0; h < 2; ++h)
      if (const int row = row_of(8 * h + across()); row >= 0) keys[h].load(all_keys[row] + head_column, size);
    WEFT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int row = row_of(key_of(i));
      WEFT_UNROLL
      for (int p = 0; p < Head / 64; ++p)
        if (const int column = 64 * p + across() * pack; row >= 0 && column < size)
          values[i][p] = *reinterpret_cast<const uint4*>(all_values[row] + head_column + column);
    }
  }

  /// The dot products of query `across` with the keys `key_of(i)`.
  __device__ void score(const DotFactor<Head>& query, float (&scores)[4]) const {
    WEFT_UNROLL
    for (int h = 0; h < 2; ++h) {
      float sum[4] = {};
      WEFT_UNROLL
      for (int p = 0; p < Head / 32; ++p) {
        const uint4 &q = query.packs[p], &k = keys[h].packs[p];
        multiply_add<T>(sum, {q.x, 0, q.y, 0}, k.x, k.y);
        multiply_add<T>(sum, {q.z, 0, q.w, 0}, k.z, k.w);
      }
      scores[2 * h] = sum[0], scores[2 * h + 1] = sum[1];
    }
  }

  /// `out[j][i]` is column `64 (j / 8) + 16 along + 8 i + j % 8` of query `across`.
  __device__ void add_weighted(const float (&weights)[4], float (&out)[Head / 8][2]) const {
    const uint32_t left[4] = {round_pair<T>(weights[0], weights[1]), 0, round_pair<T>(weights[2], weights[3]), 0};
    WEFT_UNROLL
    for (int j = 0; j < Head / 8; ++j) {
      const auto element_of_both = [&](int i) {
        const auto word = [&](int key) { return (&values[key][j / 8].x)[j % 8 / 2]; };
        return __byte_perm(word(i), word(i + 1), j % 2 ? 0x7632 : 0x5410);
      };
      float sum[4] = {out[j][0], out[j][1]};
      multiply_add<T>(sum, left, element_of_both(0), element_of_both(2));
      out[j][0] = sum[0], out[j][1] = sum[1];
    }
  }
};

/// What one warp found for one query.
template <int Head>
struct Partial {
  float peak, mass;  ///< Scores are in units of log 2.
  float out[Head + 3];
};

struct Merged {
  float peak = -1e30f, mass = 0, sum = 0;
};

/// One column over the `count` Partials that `part(i)` gives.
template <class Part>
__device__ Merged merge(int count, int column, const Part& part) {
  float peaks[most_warps], masses[most_warps], sums[most_warps];
  Merged merged;
  WEFT_UNROLL
  for (int i = 0; i < most_warps; ++i) {
    const auto& partial = part(min(i, count - 1));
    peaks[i] = partial.peak, masses[i] = partial.mass, sums[i] = partial.out[column];
    merged.peak = fmaxf(merged.peak, peaks[i]);
  }
  WEFT_UNROLL
  for (int i = 0; i < most_warps; ++i) {
    const float share = i < count ? DeviceMath::exp2(peaks[i] - merged.peak) : 0;
    merged.mass += share * masses[i], merged.sum += share * sums[i];
  }
  return merged;
}

template <int Head>
constexpr int runs_per_warp = Head == 64 ? 2 : 1;
template <int Head>
constexpr int warps_per_processor = Head == 64 ? 12 : 8;  // What the registers allow.

template <class T, int Head, class Source>
__global__ void __launch_bounds__(warps_per_processor<Head>* warp_size)
    attend_few(const Source a, bool settled, int cluster) {
#if WEFT_HAS_TENSOR_CORES
  constexpr int runs = runs_per_warp<Head>;
  extern __shared__ float few_queries_memory[];
  auto* block_partials = reinterpret_cast<Partial<Head>*>(few_queries_memory);  // By query.
  auto* partials = block_partials + most_queries;                               // By query, then by warp.
  const int warp = threadIdx.x / warp_size, warps = blockDim.x / warp_size, round_keys = runs * warps * run_keys;
  const int unit = blockIdx.y + blockIdx.z * gridDim.y, size = a.heads.size;
  const int rank = blockIdx.x % cluster, first_head = blockIdx.x / cluster * (Source::has_own_key ? a.heads.group : 1),
            key_column = a.key_column(first_head);
  release_next_kernel();
  if (!settled || unit >= a.units()) await_inputs();
  if (unit >= a.units()) return;

  const KeyList<T> list = a.keys_of(unit);
  const int key_count = list.count + Source::has_own_key, first_round = rank * round_keys,
            round_step = cluster * round_keys;
  const int blocks = min(cluster, (key_count + round_keys - 1) / round_keys);
  if (rank > 0 && rank >= blocks) return;  // The first block waits for the kernel ahead on behalf of all.
  const auto first_key = [&](int round, int r) { return round + (r * warps + warp) * run_keys; };
  Run<T, Head> held[runs];
  const auto load_round = [&](int round) {
    int rows[runs];
    WEFT_UNROLL
    for (int r = 0; r < runs; ++r) {
      const int key = first_key(round, r) + threadIdx.x % run_keys;
      rows[r] = key < list.count ? list.row_of(key) : -1;
    }
    WEFT_UNROLL
    for (int r = 0; r < runs; ++r)
      held[r].load(list.keys, list.values, key_column, size,
                   [&](int key) { return __shfl_sync(all_lanes, rows[r], key); });
    // The next round is on its way to L2 meanwhile.
    for (int key = round + round_step + threadIdx.x; key < min(list.count, round + round_step + round_keys);
         key += blockDim.x)
      for (int row = list.row_of(key), column = key_column; column < key_column + size; column += 64)
        prefetch(list.keys[row] + column), prefetch(list.values[row] + column);
  };
  load_round(first_round);
  int slot = 0;
  if constexpr (Source::has_own_key) slot = a.places[unit].slot;
  await_inputs();

  // The last threads carry the row's own key and value to the cache.
  using P = Pack<T, pack>;
  const int carried_column = key_column + (blockDim.x - 1 - threadIdx.x) * pack;
  const bool carries = slot != 0 && carried_column < key_column + size;
  const P own_key = carries ? P::load(a.keys[unit] + carried_column) : P{},
          own_value = carries ? P::load(a.values[unit] + carried_column) : P{};

  const QueryGroup group = a.queries_of(unit, first_head, list.count);
  for (int first_query = 0; first_query < group.count; first_query += most_queries) {
    const int queries = min(most_queries, group.count - first_query), own = first_query + min(across(), queries - 1);
    const int head = group.head + own * group.head_step;
    DotFactor<Head> query;
    query.load(a.queries[group.row + own * group.row_step] + a.query_column(head), size);

    float peak = -1e30f, mass = 0, out[Head / 8][2] = {};
    for (int round = first_round; round < key_count; round += round_step) {
      if (round > first_round || first_query > 0) load_round(round);
      if constexpr (Source::has_own_key) {
        WEFT_UNROLL
        for (int r = 0; r < runs; ++r)
          held[r].load(a.keys, a.values, key_column, size,
                       [&](int key) { return first_key(round, r) + key == list.count ? unit : -1; });
      }
      float scores[runs][4], highest = peak;
      WEFT_UNROLL
      for (int r = 0; r < runs; ++r) {
        held[r].score(query, scores[r]);
        WEFT_UNROLL
        for (int i = 0; i < 4; ++i)
          scores[r][i] =
              first_key(round, r) + held[r].key_of(i) < key_count ? scores[r][i] * (a.heads.scale * log2_e) : -INFINITY;
      }
      WEFT_UNROLL
      for (int i = 0; i < 4 * runs; ++i) {
        if (!a.biases) break;
        const int key = first_key(round, i / 4) + held[0].key_of(i % 4);
        scores[i / 4][i % 4] += log2_e * a.bias(head, key - group.place - own * group.row_step);
      }
      WEFT_UNROLL
      for (int i = 0; i < 4 * runs; ++i) highest = fmaxf(highest, scores[i / 4][i % 4]);
      if constexpr (Source::has_own_key)
        if (carries && round == 0 && first_query == 0)
          own_key.store(a.cached_keys[slot] + carried_column), own_value.store(a.cached_values[slot] + carried_column);
      highest = warp_reduce(highest, Max(), 4);
      const float decay = DeviceMath::exp2(peak - highest);
      peak = highest, mass *= decay;
      WEFT_UNROLL
      for (auto& pair : out) pair[0] *= decay, pair[1] *= decay;
      WEFT_UNROLL
      for (int r = 0; r < runs; ++r) {
        WEFT_UNROLL
        for (float& score : scores[r]) mass += score = DeviceMath::exp2(score - peak);
        held[r].add_weighted(scores[r], out);
      }
    }

    mass = warp_reduce(mass, Sum(), 4);
    if (first_query > 0) __syncthreads();
    if (across() < queries) {
      Partial<Head>& partial = partials[across() * warps + warp];
      if (along() == 0) partial.peak = peak, partial.mass = mass;
      WEFT_UNROLL
      for (int j = 0; j < Head / 4; ++j)
        partial.out[j / 16 * 64 + 16 * along() + j % 16] = out[j / 16 * 8 + j % 8][j % 16 / 8];
    }
    __syncthreads();
    const auto write = [&](int query, int column, const Merged& merged) {
      const int row = group.row + (first_query + query) * group.row_step,
                out_head = group.head + (first_query + query) * group.head_step;
      if (column < size)
        a.out[row][a.query_column(out_head) + column] =
            static_cast<T>(merged.mass == 0 ? 0 : __fdividef(merged.sum, merged.mass));
      if constexpr (!Source::has_own_key)
        if (column == 0)
          a.log_masses[a.softmax_index(row, out_head)] = log_mass(merged.peak * (1 / log2_e), merged.mass);
    };
    for (int i = threadIdx.x; i < queries * Head; i += blockDim.x) {
      const Merged merged = merge(
          warps, i % Head, [&](int w) -> auto& { return partials[i / Head * warps + w]; });
      Partial<Head>& partial = block_partials[i / Head];
      if (blocks <= 1) write(i / Head, i % Head, merged);
      partial.out[i % Head] = merged.sum;
      if (i % Head == 0) partial.peak = merged.peak, partial.mass = merged.mass;
    }
#if __CUDA_ARCH__ == 900
    if (blocks <= 1) continue;
    const auto all = cooperative_groups::this_cluster();
    all.sync();
    for (int i = threadIdx.x; rank == 0 && i < queries * Head; i += blockDim.x)
      write(i / Head, i % Head,
            merge(
                blocks,
                i % Head, [&](int block) -> auto& { return *all.map_shared_rank(block_partials + i / Head, block); }));
    all.sync();  // The others' shared memory has been read.
#endif
  }
#endif
}

/// `settled` says that the keys, and all that locates them, may be read before the kernel ahead has ended.
template <class T, int Head = 64, class Source>
void attend(const Source& source, bool settled, const Context& context) {
  if constexpr (Head == 64)
    if (source.heads.size > Head) return attend<T, 128>(source, settled, context);
  const int heads = source.heads.count / (Source::has_own_key ? source.heads.group : 1);
  // As many warps as still let all blocks be on the GPU at once.
  constexpr int64_t most_blocks_along_y = 65535;
  const int64_t units = source.units();
  const unsigned warps =
      std::clamp<int64_t>(context.gpu().processors * warps_per_processor<Head> / (heads * units), 1, most_warps);
  const int64_t idle_share = capability(context) == 90 ? context.gpu().processors / (heads * units) : 0;
  const unsigned cluster = std::bit_floor<unsigned>(std::clamp<int64_t>(idle_share, 1, most_warps));
  const dim3 blocks(heads * cluster, std::min(units, most_blocks_along_y), ceil_div(units, most_blocks_along_y));
  launch(context, attend_few<T, Head, Source>,
         {blocks, warps * warp_size, most_queries * (warps + 1) * sizeof(Partial<Head>), cluster}, source, settled,
         cluster);
}

}  // namespace weft::cuda::few_queries
