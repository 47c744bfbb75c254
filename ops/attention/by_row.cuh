// Attention one query at a time: the general kernel, for any type and head size.
//
// A block owns one head of one query. Its threads form teams, each as wide as a head has packs (a warp at most), and
// each team takes its own keys, with a running softmax of its own. The teams are merged at the end. A head that is
// wider than a warp's packs takes several blocks along y, which each compute the scores and one part of the output.
#pragma once

#include <bit>

#include "weft/ops/attention/key_lists.cuh"
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/cuda/reduce.cuh"

namespace weft::cuda::by_row {

constexpr int most_warps = 16;
constexpr int keys_in_flight = 4;  // For each team.

/// A weighted sum of values, whose weights are `exp(score - peak)`.
template <int Size>
struct WeightedSum {
  float peak = lowest_peak, mass = 0, sum[Size] = {};

  __device__ void raise_peak(float score) {
    const float decay = __expf(fminf(peak - score, 0));
    peak = fmaxf(peak, score);
    mass *= decay;
    WEFT_UNROLL
    for (float& element : sum) element *= decay;
  }

  template <class P>
  __device__ void add(float score, const P& value, float kept = 1) {
    const float weight = __expf(score - peak);
    mass += weight;
    WEFT_UNROLL
    for (int i = 0; i < Size; ++i) sum[i] += weight * kept * value[i];
  }

  /// Merges the teams of a warp.
  __device__ void merge(int team_size) {
    float highest = peak;
    for (int distance = team_size; distance < warp_size; distance *= 2)
      highest = fmaxf(highest, __shfl_xor_sync(all_lanes, highest, distance));
    raise_peak(highest);
    for (int distance = team_size; distance < warp_size; distance *= 2) {
      mass += __shfl_xor_sync(all_lanes, mass, distance);
      WEFT_UNROLL
      for (float& element : sum) element += __shfl_xor_sync(all_lanes, element, distance);
    }
  }
};

template <class P, class Source>
__global__ void __launch_bounds__(most_warps* warp_size) attend_rows(const Source a, int team_size) {
  using T = typename P::Element;
  __shared__ float sums[most_warps][warp_size * P::size];
  __shared__ float peaks[most_warps], masses[most_warps];

  // A block's index is also that of its softmax.
  const int row = blockIdx.x / a.heads.count, head = blockIdx.x % a.heads.count, size = a.heads.size;
  const int team = threadIdx.x / team_size, teams = blockDim.x / team_size, span = team_size * P::size;
  const int first_column = threadIdx.x % team_size * P::size;  // Of the scores' products.
  const int own_column = blockIdx.y * span + first_column;     // Of the output.
  const int key_column = a.key_column(head);
  const auto load = [&](const T* from, int column) { return column < size ? P::load(from + column) : P{}; };

  begin_kernel();
  int place;
  const KeyList<T> keys = a.keys_of_query(row, place);
  int rows[keys_in_flight];
  P key_packs[keys_in_flight], value_packs[keys_in_flight];
  const auto load_keys = [&](int first) {
    WEFT_UNROLL
    for (int i = 0; i < keys_in_flight; ++i) {
      const int key = first + i * teams + team;
      rows[i] = key < keys.count ? a.checked(keys.row_of(key)) : -1;
    }
    WEFT_UNROLL
    for (int i = 0; i < keys_in_flight; ++i) {
      key_packs[i] = rows[i] < 0 ? P{} : load(keys.keys[rows[i]] + key_column, first_column);
      value_packs[i] = rows[i] < 0 ? P{} : load(keys.values[rows[i]] + key_column, own_column);
    }
  };

  const T* query = a.queries[row] + a.query_column(head);
  const P query_pack = load(query, first_column);
  const auto dot = [](const P& left, const P& right) {
    float sum = 0;
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) sum += left[i] * right[i];
    return sum;
  };
  // The whole warp calls this. `key` is null for a team that has none.
  const auto score_of = [&](const T* key, const P& first_pack, int distance) {
    float product = dot(query_pack, first_pack);
    for (int column = first_column + span; key && column < size; column += span)
      product += dot(P::load(query + column), P::load(key + column));
    product = warp_reduce(product, Sum(), team_size);
    return key ? product * a.heads.scale + a.bias(head, distance) : -INFINITY;
  };

  WeightedSum<P::size> total;
  Mask mask;
  if constexpr (!Source::has_own_key) {
    mask = a.mask();
  } else {
    const T* key = a.keys[row] + key_column;
    const P key_pack = load(key, first_column), value = load(a.values[row] + key_column, own_column);
    const float score = score_of(team == 0 ? key : nullptr, key_pack, 0);
    total.raise_peak(score);
    total.add(score, value);
    if (const int slot = a.lists.place(row).slot;
        team == 0 && head % a.heads.group == 0 && own_column < size && slot != 0) {
      (blockIdx.y == 0 ? key_pack : P::load(key + own_column)).store(a.cached_keys[slot] + key_column + own_column);
      value.store(a.cached_values[slot] + key_column + own_column);
    }
  }
  for (int first = 0; first < keys.count; first += keys_in_flight * teams) {
    load_keys(first);
    float scores[keys_in_flight], highest = -INFINITY;
    WEFT_UNROLL
    for (int i = 0; i < keys_in_flight; ++i) {
      const T* key = rows[i] < 0 ? nullptr : keys.keys[rows[i]] + key_column;
      scores[i] = score_of(key, key_packs[i], first + i * teams + team - place);
      highest = fmaxf(highest, scores[i]);
    }
    total.raise_peak(highest);
    WEFT_UNROLL
    for (int i = 0; i < keys_in_flight; ++i) total.add(scores[i], value_packs[i], mask ? mask(blockIdx.x, rows[i]) : 1);
  }

  total.merge(team_size);
  const int warp = threadIdx.x / warp_size, warps = blockDim.x / warp_size;
  if (threadIdx.x % warp_size < team_size) {
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) sums[warp][first_column + i] = total.sum[i];
    if (first_column == 0) peaks[warp] = total.peak, masses[warp] = total.mass;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < span && blockIdx.y * span + i < size; i += blockDim.x) {
    float peak = peaks[0], mass = 0, sum = 0;
    for (int other = 1; other < warps; ++other) peak = fmaxf(peak, peaks[other]);
    for (int other = 0; other < warps; ++other) {
      const float share = __expf(peaks[other] - peak);
      mass += share * masses[other], sum += share * sums[other][i];
    }
    a.out[row][a.query_column(head) + blockIdx.y * span + i] = static_cast<T>(mass == 0 ? 0 : sum / mass);
    if constexpr (!Source::has_own_key)
      if (i == 0 && blockIdx.y == 0) a.log_masses[blockIdx.x] = log_mass(peak, mass);
  }
}

template <class P, class Source>
void attend(const Source& source, const Context& context) {
  const int packs = source.heads.size / P::size, team_size = std::min<int>(std::bit_ceil<unsigned>(packs), warp_size);
  const int64_t blocks = int64_t{source.rows} * source.heads.count;
  // As many warps as still let all blocks be on the GPU at once.
  constexpr int64_t warps_per_processor = 16;
  const int warps = std::clamp<int64_t>(context.gpu().processors * warps_per_processor / blocks, 1, most_warps);
  launch(context, attend_rows<P, Source>, {{blocks, ceil_div(packs, team_size)}, warps * warp_size}, source, team_size);
}

}  // namespace weft::cuda::by_row
