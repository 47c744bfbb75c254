// Clustered attention on tensor cores. Behind the sort, it takes four kernels, and reads each operand about once:
//
//   find_centroids    the mean of each cluster's queries
//   attend_centroids  their attention over a chunk of keys; it also stores the scores, in runs of 16
//   choose_keys       merges the chunks, finds the best keys, and takes their part out of the result
//   attend_members    each query's attention over those keys
#include "weft/ops/attention/running_softmax.cuh"
#include "weft/ops/clustered/groups.h"
#include "weft/ops/clustered/tuned.h"
#include "weft/ops/portable/cuda.cuh"

namespace weft::clustered {
namespace {

using namespace cuda;
using namespace cuda::tiled;
using cuda::tiled::pack;

constexpr int keys_per_chunk = 1024;  // At least as many as there can be clusters.
constexpr int choosing_warps = 4;

template <class T>
struct Tuned : Groups, OperandRows<T> {
  int runs;       ///< Of 16 keys. Each sequence starts a new one.
  bool is_dense;  ///< Whether each chunk has a row of `parts` for every cluster. If not, two lie beside each token.
  Rows<T> centroids;
  float* peaks;  ///< [heads, clusters, runs]: the highest score of each run, not scaled.
  /// [heads, runs, clusters, 16]: how far each score lies below that. So its error is small wherever its weight is not.
  __half* gaps;
  float* parts;           ///< For each chunk, cluster and head: the weighted sum of values, its peak and its mass.
  float *rests, *masses;  ///< For each cluster: what the keys outside its best give it, and the weight of the best.

  Tuned(const Operands& operands, const ClusteredSettings& settings)
      : Groups(operands, settings), OperandRows<T>(operands), runs(slots.tiling.count(fragment)) {
    const int64_t lines = top_k ? heads.count * slots.most_clusters() : 0;
    const int64_t dense_rows = int64_t{slots.tiling.count(keys_per_chunk)} * clusters, sparse_rows = 2LL * rows();
    is_dense = dense_rows <= sparse_rows;
    centroids.data = scratch.take<T>(count() * heads.size), centroids.stride = heads.count * heads.size;
    peaks = scratch.take(lines * runs), gaps = scratch.take<__half>(lines * runs * fragment);
    parts = scratch.take(std::min(dense_rows, sparse_rows) * heads.count * (heads.size + 2));
    rests = scratch.take(count() * heads.size), masses = scratch.take(count());
  }

  __device__ int first_run(const Cluster& c) const { return c.span.begin / fragment + c.sequence; }
  __device__ float* peaks_of(const Cluster& c) const {
    return peaks + (int64_t{c.head} * slots.most_clusters() + c.number) * runs + first_run(c);
  }
  /// Of its first run. The next lie `run_step` apart.
  __device__ __half* gaps_of(const Cluster& c) const {
    return gaps + (int64_t{c.head} * runs + first_run(c)) * run_step() + c.number * fragment;
  }
  __device__ int64_t run_step() const { return slots.most_clusters() * fragment; }
  __device__ float* part(const Cluster& c, int chunk) const {
    const int64_t first =
        is_dense ? int64_t{c.span.begin / keys_per_chunk + c.sequence} * clusters : 2LL * c.span.begin;
    return parts + ((first + chunk * clusters + c.number) * heads.count + c.head) * (heads.size + 2);
  }
};

/// A block owns a cluster. A thread owns one pack of every eighth or sixteenth member.
template <class T, int Head>
__global__ void __launch_bounds__(threads) find_centroids(const Tuned<T> a) {
  constexpr int packs = Head / pack, members_at_once = threads / packs;
  __shared__ float partial[members_at_once][Head];
  begin_kernel();
  const Cluster c = a.cluster(blockIdx.x);
  if (!c.exists) return;
  const int size = a.size(c), column = threadIdx.x % packs * pack, own = threadIdx.x / packs;
  const int32_t* members = a.rows_of(c);
  float sums[pack] = {};
#pragma unroll 4
  for (int member = column < a.heads.size ? own : size; member < size; member += members_at_once) {
    const auto query = Pack<T, pack>::load(a.query_rows[members[member]] + c.head * a.heads.size + column);
    WEFT_UNROLL
    for (int i = 0; i < pack; ++i) sums[i] += query[i];
  }
  WEFT_UNROLL
  for (int i = 0; i < pack; ++i) partial[own][column + i] = sums[i];
  __syncthreads();
  if (threadIdx.x >= a.heads.size) return;
  float sum = 0;
  for (const auto& line : partial) sum += line[threadIdx.x];
  a.centroids.data[c.index * a.heads.size + threadIdx.x] = static_cast<T>(sum / max(size, 1));
}

/// Where a key's gap lies in its run: a lane holds the scores of two pairs that are eight keys apart.
__device__ int stored_place(int key) { return key % 8 / 2 * 4 + key / 8 * 2 + key % 2; }

/// Of `rows` clusters from `first` on, and `count` keys from their sequence's run `run` on.
template <class T, int Head>
__device__ void store_scores(const Tuned<T>& a, const Tiles<T, Head>& tiles, const Cluster& first, int rows, int run,
                             int count, const Scores& scores) {
  WEFT_UNROLL
  for (int r = 0; r < 2; ++r) {
    const int row = tiles.row_of(2 * r), quarter = tiles.lane % 4;
    __half* gaps = a.gaps_of(first) + run * a.run_step() + row * fragment + quarter * 4;
    float own_peak = 0;
    for_fragments(count, [&](int k) {
      const float *low = scores[2 * k] + 2 * r, *high = scores[2 * k + 1] + 2 * r;
      const float peak = warp_reduce(fmaxf(fmaxf(low[0], low[1]), fmaxf(high[0], high[1])), Max(), 4);
      const uint2 four{round_pair<__half>(peak - low[0], peak - low[1]),
                       round_pair<__half>(peak - high[0], peak - high[1])};
      if (row < rows) *reinterpret_cast<uint2*>(gaps + k * a.run_step()) = four;
      if (k == quarter) own_peak = peak;
    });
    if (row < rows && quarter * fragment < count) a.peaks_of(first)[int64_t{row} * a.runs + run + quarter] = own_peak;
  }
}

template <int Head>
struct CentroidTiles {
  HeadTile<Head> centroids, keys[2], values[2];
};

/// A block owns one head of 64 centroids, against one chunk of their sequence's keys.
template <class T, int Head>
__global__ void __launch_bounds__(threads, Head <= 64 ? 4 : 2)
    attend_centroids(const Tuned<T> a, int tiles_of_centroids) {
#if WEFT_HAS_TENSOR_CORES
  extern __shared__ Tile<height> shared_memory[];
  auto& shared = *reinterpret_cast<CentroidTiles<Head>*>(shared_memory);
  begin_kernel();
  const int task = blockIdx.x / tiles_of_centroids, head = task % a.heads.count, column = head * a.heads.size;
  const Tiling::Tile chunk = a.slots.tiling.tile(task / a.heads.count, keys_per_chunk);
  const Cluster first = a.cluster(chunk.sequence, head, blockIdx.x % tiles_of_centroids * height);
  if (!first.exists || chunk.rows.size() <= 0) return;
  const int rows = a.slots.clusters_in(first.span) - first.number, end = chunk.rows.end;

  const Tiles<T, Head> tiles{a.heads.size};
  const auto fetch_keys = [&](int key, int stage) {
    if (key < end) {
      tiles.fetch(shared.keys[stage], a.key_rows, key, end - key, column);
      tiles.fetch(shared.values[stage], a.value_rows, key, end - key, column);
    }
    commit_copies();
  };
  tiles.fetch(shared.centroids, a.centroids, first.index / a.heads.count, rows, column);
  fetch_keys(chunk.rows.begin, 0);

  typename Tiles<T, Head>::Sums sums = {};
  RunningSoftmax softmax{a.heads.scale * log2_e};
  for (int key = chunk.rows.begin, stage = 0; key < end; key += height, stage ^= 1) {
    tiles.await_fetches();
    const int count = end - key;
    Scores scores;
    tiles.set_dots(scores, shared.centroids, shared.keys[stage], count);
    fetch_keys(key + height, stage ^ 1);
    tiles.finish(scores);

    if (count < height)
      tiles.for_each(
          count, [&](int, int place, float& score) { score = place < count ? score : -INFINITY; }, scores);
    if (a.top_k > 0) store_scores(a, tiles, first, rows, (key - first.span.begin) / fragment, count, scores);
    softmax.weigh(scores, count);
    softmax.rescale(sums);
    typename Tiles<T, Head>::Weights weights;
    tiles.round(weights, scores);
    tiles.add_weighted(sums, weights, shared.values[stage], count);
    tiles.finish(sums);
  }

  WEFT_UNROLL
  for (int r = 0; r < 2; ++r) {
    const float mass = warp_reduce(softmax.mass[r], Sum(), 4);
    if (tiles.row_of(2 * r) >= rows) continue;
    Cluster c = first;
    c.number += tiles.row_of(2 * r);
    auto* part = reinterpret_cast<float2*>(a.part(c, (chunk.rows.begin - first.span.begin) / keys_per_chunk));
    WEFT_UNROLL
    for (int d = 0; d < Head / 8; ++d)
      if (d * 8 < a.heads.size) part[d * 4 + tiles.lane % 4] = {sums[d][2 * r], sums[d][2 * r + 1]};
    if (tiles.lane % 4 == 0) part[a.heads.size / 2] = {softmax.peak[r], mass};
  }
#endif
}

/// A warp owns a cluster. The k best keys lie in the k runs with the highest peaks.
template <class T>
__global__ void __launch_bounds__(choosing_warps* warp_size) choose_keys(const Tuned<T> a) {
  struct Lists {
    float candidates[height * fragment], weights[height];
    int32_t runs[height], chosen[height];
  };
  __shared__ Lists all_lists[choosing_warps];
  begin_kernel();
  const int64_t index = int64_t{blockIdx.x} * choosing_warps + threadIdx.x / warp_size;
  if (index >= a.count()) return;
  const Cluster c = a.cluster(index);
  if (!c.exists) return;
  Lists& lists = all_lists[threadIdx.x / warp_size];

  const int size = a.heads.size, length = c.span.size(), chunks = (length + keys_per_chunk - 1) / keys_per_chunk;
  const float peak = team::peak(chunks, [&](int chunk) { return a.part(c, chunk)[size]; });
  const auto unnormalized = [&](float score) { return __expf((score - peak) * a.heads.scale); };
  const float inverse = 1 / team::sum(chunks, [&](int chunk) {
                          return unnormalized(a.part(c, chunk)[size]) * a.part(c, chunk)[size + 1];
                        });
  float* rest = a.rests + index * size;
  team::share(size, [&](int i) { rest[i] = 0; });
  team::add_weighted(
      rest, size, chunks, [&](int chunk) { return unnormalized(a.part(c, chunk)[size]) * inverse; },
      [&](int chunk) { return a.part(c, chunk); });
  if (a.top_k == 0) return;

  const int runs = (length + fragment - 1) / fragment, wanted = a.top_count(c.span), best_runs = min(runs, wanted);
  const float* peaks = a.peaks_of(c);
  choose_best(peaks, runs, best_runs, lists.runs);
  const auto key_of = [&](int candidate) { return lists.runs[candidate / fragment] * fragment + candidate % fragment; };
  const __half* gaps = a.gaps_of(c);
  team::share(best_runs, [&](int i) {
    const int run = lists.runs[i];
    const auto* packs = reinterpret_cast<const Pack<__half, pack>*>(gaps + run * a.run_step());
    const Pack<__half, pack> halves[] = {packs[0], packs[1]};
    const float highest = peaks[run];
    WEFT_UNROLL
    for (int key = 0; key < fragment; ++key)
      lists.candidates[i * fragment + key] = highest - halves[stored_place(key) / pack][stored_place(key) % pack];
  });
  team::sync();
  choose_best(lists.candidates, best_runs * fragment, wanted, lists.chosen);

  const float mass = team::sum(wanted, [&](int i) {
    const int candidate = lists.chosen[i];
    a.top_of(c)[i] = lists.chosen[i] = min(key_of(candidate), length - 1);  // Only a NaN loses to the padding.
    return lists.weights[i] = unnormalized(lists.candidates[candidate]) * inverse;
  });
  if (team::rank() == 0) a.masses[index] = mass;
  team::sync();
  team::add_weighted(
      rest, size, wanted, [&](int i) { return -lists.weights[i]; },
      [&](int i) { return a.value_rows[c.span.begin + lists.chosen[i]] + c.head * size; });
}

template <int Head>
struct MemberTiles {
  HeadTile<Head> keys, values, queries[2];
};

/// A block owns a cluster, and takes its members 64 at a time.
template <class T, int Head>
__global__ void __launch_bounds__(threads, Head <= 64 ? 4 : 2) attend_members(const Tuned<T> a) {
#if WEFT_HAS_TENSOR_CORES
  constexpr int packs = Head / pack;
  extern __shared__ Tile<height> shared_memory[];
  auto& shared = *reinterpret_cast<MemberTiles<Head>*>(shared_memory);
  begin_kernel();
  const Cluster c = a.cluster(blockIdx.x);
  if (!c.exists || a.size(c) == 0) return;
  const int size = a.size(c), count = a.top_count(c.span);
  const int32_t* members = a.rows_of(c);

  // A warp moves its own 16 rows of a tile. `move` takes a pack's place there, and in `rows` if it is listed.
  const Tiles<T, Head> tiles{a.heads.size};
  const auto for_packs = [&](HeadTile<Head>& tile, const Rows<T>& rows, int offset, const int32_t* list, int listed,
                             auto move) {
    constexpr int steps = fragment * packs / warp_size;
    const int index = tiles.lane % packs;
    const auto row = [&](int step) { return tiles.first_row + (step * warp_size + tiles.lane) / packs; };
    int places[steps];
    WEFT_UNROLL
    for (int step = 0; step < steps; ++step)
      places[step] = row(step) < listed && index * pack < a.heads.size ? list[row(step)] : -1;
    WEFT_UNROLL
    for (int step = 0; step < steps; ++step)
      move(tile.at(row(step), index),
           places[step] < 0 ? nullptr : rows[offset + places[step]] + c.head * a.heads.size + index * pack);
  };
  const auto fetch = [&](uint4* to, const T* from) { copy_async(to, from ? from : a.key_rows.data, from); };
  for_packs(shared.keys, a.key_rows, c.span.begin, a.top_of(c), count, fetch);
  for_packs(shared.values, a.value_rows, c.span.begin, a.top_of(c), count, fetch);
  for_packs(shared.queries[0], a.query_rows, 0, members, count ? size : 0, fetch);
  commit_copies();
  const float top_mass = count ? a.masses[c.index] : 0;
  float2 rest[Head / 8];
  WEFT_UNROLL
  for (int d = 0; d < Head / 8; ++d)
    rest[d] = d * 8 < a.heads.size
                  ? reinterpret_cast<const float2*>(a.rests + c.index * a.heads.size)[d * 4 + tiles.lane % 4]
                  : float2{};

  for (int first = 0, stage = 0; first < size; first += height, stage ^= 1) {
    tiles.await_fetches();
    if (first + height < size)
      for_packs(shared.queries[stage ^ 1], a.query_rows, 0, members + first + height, count ? size - first - height : 0,
                fetch);
    commit_copies();
    HeadTile<Head>& own = shared.queries[stage];
    Scores scores;
    tiles.set_dots(scores, own, shared.keys, count);
    tiles.finish(scores);
    tiles.for_each(
        count, [&](int, int key, float& score) { score = key < count ? score : -INFINITY; }, scores);
    typename Tiles<T, Head>::Sums sums = {};
    RunningSoftmax softmax{a.heads.scale * log2_e};
    softmax.weigh(scores, count);
    typename Tiles<T, Head>::Weights weights;
    tiles.round(weights, scores);
    tiles.add_weighted(sums, weights, shared.values, count);
    tiles.finish(sums);

    WEFT_UNROLL
    for (int r = 0; r < 2; ++r) {
      const float factor = count ? top_mass / warp_reduce(softmax.mass[r], Sum(), 4) : 0;
      WEFT_UNROLL
      for (int d = 0; d < Head / 8; ++d)
        reinterpret_cast<uint32_t*>(own.at(tiles.row_of(2 * r), d))[tiles.lane % 4] =
            round_pair<T>(sums[d][2 * r] * factor + rest[d].x, sums[d][2 * r + 1] * factor + rest[d].y);
    }
    __syncwarp();
    for_packs(own, a.out, 0, members + first, size - first, [](const uint4* from, T* to) {
      if (to) *reinterpret_cast<uint4*>(to) = *from;
    });
  }
#endif
}

template <class T>
void clear_other_rows(const Context& context, const Tuned<T>& a) {
  Steps{context}.each(a.slots.tiling.count(fragment), [=] __device__(int64_t index) {
    const Tiling::Tile tile = a.slots.tiling.tile(index, fragment);
    for (int row = tile.rows.begin; a.slots.span(tile.sequence).size() == 0 && row < tile.rows.end; ++row)
      team::share(a.heads.count * a.heads.size / pack, [&](int i) { reinterpret_cast<uint4*>(a.out[row])[i] = {}; });
  });
}

template <class T, int Head>
void run_kernels(const Context& context, const Tuned<T>& a, bool groups_only) {
  const int64_t clusters = a.count(), tiles = ceil_div(a.slots.most_clusters(), height);
  sort_on_gpu(a, context);
  launch(context, find_centroids<T, Head>, {clusters, threads}, a);
  launch(context, attend_centroids<T, Head>,
         {tiles * a.slots.tiling.count(keys_per_chunk) * a.heads.count, threads, sizeof(CentroidTiles<Head>)}, a,
         tiles);
  launch(context, choose_keys<T>, {ceil_div(clusters, choosing_warps), choosing_warps * warp_size}, a);
  if (groups_only) return;
  launch(context, attend_members<T, Head>, {clusters, threads, sizeof(MemberTiles<Head>)}, a);
  clear_other_rows(context, a);
}

template <class T>
Kernel bind_as(const ClusteredSettings& settings, const Operands& bound, bool groups_only) {
  const auto run = [&settings, groups_only](const Operands& operands) {
    const auto kernels = settings.heads.size <= 64 ? run_kernels<T, 64> : run_kernels<T, widest_head>;
    kernels(operands.context, {operands, settings}, groups_only);
  };
  return {run, Tuned<T>(bound, settings).scratch.bytes()};
}

}  // namespace

std::optional<Kernel> bind_tuned(const ClusteredSettings& settings, const Operands& bound, bool groups_only) {
  const auto& in = bound.inputs;
  if (in[0].dtype == f32 || capability(bound.context) < 80 || settings.heads.size > widest_head ||
      settings.top_k > height || settings.dropout.rate > 0 || !fits_packs(settings.heads.size, in[0], in[1], in[2]))
    return std::nullopt;
  return (in[0].dtype == f16 ? bind_as<__half> : bind_as<__nv_bfloat16>)(settings, bound, groups_only);
}

}  // namespace weft::clustered
