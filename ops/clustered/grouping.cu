// Lloyd's algorithm, and the sort of the queries by cluster, on the GPU.
#include "weft/ops/clustered/groups.h"
#include "weft/ops/clustered/lloyd.h"
#include "weft/ops/cuda/tile_copies.cuh"

namespace weft {
namespace clustered {
namespace {

using namespace cuda;

constexpr int most_threads = 512, codes_per_thread = 4;

template <class T>
void find_codes(const Context& context, const Lloyd& lloyd, const T* projections) {
  using Byte = Pack<T, ClusterCodes::bit_step>;
  const bool is_aligned = reinterpret_cast<uintptr_t>(projections) % sizeof(Byte) == 0;
  launch_each(context, int64_t{lloyd.slots.tiling.rows()} * lloyd.heads, [=] __device__(int64_t vector) {
    uint64_t code = 0;
#pragma unroll 4
    for (int first = 0; first < lloyd.bits; first += Byte::size) {
      const T* from = projections + vector * lloyd.bits + first;
      const Byte values = is_aligned ? Byte::load(from) : Byte::of([&](int i) { return from[i]; });
      uint32_t byte = 0;
      WEFT_UNROLL
      for (int i = 0; i < Byte::size; ++i) byte |= (values[i] > 0) << i;
      code |= uint64_t{byte} << first;
    }
    lloyd.codes[lloyd.at(vector % lloyd.heads, vector / lloyd.heads)] = code;
  });
}

/// The `blocks` blocks that share a sequence meet, and see each other's votes.
__device__ void meet(int blocks) {
  if (blocks == 1) {
    __threadfence();
    __syncthreads();
  } else {
#if WEFT_IS_HOPPER
    sync_cluster();
#endif
  }
}

__device__ int count_bits(uint32_t x) { return __popc(x); }
__device__ int count_bits(uint64_t x) { return __popcll(x); }

/// A warp moves the votes of its lanes' codes, a code at a time, with a lane for each bit.
template <class Code>
__device__ void move_votes(int32_t* votes, int bits, Code code, int from, int to) {
  for (uint32_t moved = team::ballot(from != to); moved; moved &= moved - 1) {
    const int lane = __ffs(moved) - 1;
    const Code voter = __shfl_sync(all_lanes, code, lane);
    const int left = __shfl_sync(all_lanes, from, lane), joined = __shfl_sync(all_lanes, to, lane);
    WEFT_UNROLL
    for (int first = 0; first < 8 * sizeof(Code); first += warp_size) {
      const int bit = first + team::rank();
      if (bit < bits) atomicAdd(votes + joined * bits + bit, vote(voter, bit));
      if (bit < bits && left >= 0) atomicAdd(votes + left * bits + bit, -vote(voter, bit));
    }
  }
}

/// Each warp moves some of the block's centers to where the votes want them. Returns whether any has changed.
template <class Code>
__device__ bool elect_centers(Code* centers, int count, const int32_t* votes, int bits) {
  bool changed = false;
#pragma unroll 4
  for (int center = threadIdx.x / warp_size; center < count; center += blockDim.x / warp_size) {
    const Code old = centers[center];
    Code next = 0;
    WEFT_UNROLL
    for (int first = 0; first < 8 * sizeof(Code); first += warp_size) {
      const int bit = first + team::rank();
      next |= Code{team::ballot(bit < bits && elected(__ldcg(votes + center * bits + bit), old, bit))} << first;
    }
    team::sync();
    if (team::rank() == 0) centers[center] = next;
    changed |= next != old;
  }
  return __syncthreads_or(changed);
}

/// A cluster of `blocks` blocks owns one head of one sequence. Each block has all the centers, and a thread its own
/// codes.
template <class Code>
__global__ void __launch_bounds__(most_threads, 2) run_lloyd(const Lloyd lloyd, int blocks) {
  __shared__ Code centers[most_centers];
  begin_kernel();
  const int sequence = blockIdx.x / blocks / lloyd.heads, head = blockIdx.x / blocks % lloyd.heads;
  const int thread = blockIdx.x % blocks * blockDim.x + threadIdx.x, threads = blocks * blockDim.x;
  const RowSpan span = lloyd.slots.tiling.span(sequence);
  const auto out = [&](int64_t row) -> int32_t& { return lloyd.out[row * lloyd.heads + head]; };
  if (lloyd.is_trivial(sequence)) {
    for (int row = span.begin + thread; row < span.end; row += threads) out(row) = lloyd.own_cluster(sequence, row);
    return;
  }

  const uint64_t* codes = lloyd.codes + lloyd.at(head, 0);
  int32_t *chosen = lloyd.chosen + lloyd.at(head, 0), *votes = lloyd.votes_of(head, sequence);
  for (int i = threadIdx.x; i < lloyd.clusters; i += blockDim.x) centers[i] = codes[lloyd.first_row_of(i, span)];
  for (int i = thread; i < lloyd.clusters * lloyd.bits; i += threads) votes[i] = 0;
  for (int iteration = 0;; ++iteration) {
    const bool is_last = iteration + 1 == lloyd.iterations;
    meet(blocks);
    for (int first = span.begin + thread; first - team::rank() < span.end; first += codes_per_thread * threads) {
      Code own[codes_per_thread];
      int before[codes_per_thread], best[codes_per_thread];
      WEFT_UNROLL
      for (int i = 0, row = first; i < codes_per_thread; ++i, row += threads) {
        own[i] = row < span.end ? codes[row] : 0;
        before[i] = row < span.end && iteration > 0 ? chosen[row] : -1;
        best[i] = INT32_MAX;
      }
#pragma unroll 4
      for (int center = 0; center < lloyd.clusters; ++center) {
        WEFT_UNROLL
        for (int i = 0; i < codes_per_thread; ++i)
          best[i] = min(best[i], rank_center(count_bits(own[i] ^ centers[center]), center));
      }
      WEFT_UNROLL
      for (int i = 0, row = first; i < codes_per_thread; ++i, row += threads) {
        if (row < span.end) chosen[row] = center_of(best[i]);
        if (!is_last) move_votes(votes, lloyd.bits, own[i], before[i], row < span.end ? center_of(best[i]) : -1);
      }
    }
    if (is_last) break;
    meet(blocks);
    if (!elect_centers(centers, lloyd.clusters, votes, lloyd.bits)) break;
  }
  for (int row = span.begin + thread; row < span.end; row += threads) out(row) = chosen[row];
}

/// A stable counting sort. A block owns one head of one sequence, and each warp a run of its rows.
__global__ void __launch_bounds__(1024) sort_rows(const Groups groups) {
  extern __shared__ int32_t counts[];  // [warps + 1, clusters]; the last line has the totals.
  begin_kernel();
  const int sequence = blockIdx.x / groups.heads.count, head = blockIdx.x % groups.heads.count;
  const RowSpan span = groups.slots.span(sequence);
  const int clusters = groups.slots.clusters_in(span), warps = blockDim.x / warp_size, warp = threadIdx.x / warp_size;
  const int run = (span.size() + blockDim.x - 1) / blockDim.x * warp_size;
  const int begin = span.begin + warp * run, end = min(begin + run, span.end);
  int32_t *own = counts + warp * clusters, *totals = counts + warps * clusters;

  team::share(clusters, [&](int number) { own[number] = 0; });
  team::sync();
#pragma unroll 4
  for (int row = begin + team::rank(); row < end; row += warp_size)
    atomicAdd(own + groups.number_of(row, head, span), 1);
  __syncthreads();
  for (int number = threadIdx.x; number < clusters; number += blockDim.x) {
    int total = 0;
    for (int32_t* count = counts + number; count < totals; count += clusters) {
      total += *count;
      *count = total - *count;
    }
    totals[number] = total;
  }
  __syncthreads();
  for (int number = threadIdx.x; number < clusters; number += blockDim.x) {
    int first = span.begin;
    for (int earlier = 0; earlier < number; ++earlier) first += totals[earlier];
    groups.members[groups.cluster(sequence, head, number).index] = {first, first + totals[number]};
    for (int32_t* count = counts + number; count < totals; count += clusters) *count += first;
  }
  __syncthreads();
  const auto number_at = [&](int row) { return row < end ? groups.number_of(row, head, span) : -1; };
  for (int row = begin + team::rank(), next = number_at(row); row - team::rank() < end; row += warp_size) {
    const int number = next;
    next = number_at(row + warp_size);
    const uint32_t alike = __match_any_sync(all_lanes, number);
    const int ahead = __popc(alike & ((1U << team::rank()) - 1));
    if (row < end) groups.order_of(head)[own[number] + ahead] = row;
    team::sync();
    if (row < end && ahead == 0) own[number] += __popc(alike);
    team::sync();
  }
}

int mean_length(const Tiling& tiling) { return tiling.rows() / tiling.sequences(); }

}  // namespace

void sort_on_gpu(const Groups& groups, const Context& context) {
  constexpr int most_counts = 8 << 10, rows_per_warp = 128;
  const int clusters = groups.slots.most_clusters();
  const int warps =
      std::clamp(mean_length(groups.slots.tiling) / rows_per_warp, 4, std::min(32, most_counts / clusters));
  const int64_t blocks = int64_t{groups.slots.tiling.sequences()} * groups.heads.count;
  launch(context, sort_rows, {blocks, warps * warp_size, (warps + 1) * clusters * sizeof(int32_t)}, groups);
}

}  // namespace clustered

Kernel ClusterCodes::bind_cuda(const Operands& bound) const {
  using namespace clustered;
  const auto run = [this](const Operands& operands) {
    const Lloyd lloyd(operands, *this);
    const Context& context = operands.context;
    const TensorView& given = operands.inputs[projections];
    cuda::visit_float(given.dtype, [&]<class T>(T) { find_codes(context, lloyd, static_cast<const T*>(given.data)); });
    const int wanted = ceil_div(mean_length(lloyd.slots.tiling), codes_per_thread);
    const int threads = std::clamp<int>(round_up(wanted, cuda::warp_size), 128, most_threads);
    const int blocks = cuda::capability(context) == 90 ? std::clamp(wanted / most_threads, 1, largest_cluster) : 1;
    const cuda::Grid grid{(lloyd.slots.tiling.sequences() + 1) * int64_t{heads} * blocks, threads, 0, blocks};
    cuda::launch(context, lloyd.bits <= 32 ? run_lloyd<uint32_t> : run_lloyd<uint64_t>, grid, lloyd, blocks);
  };
  return {run, Lloyd(bound, *this).scratch.bytes()};
}

}  // namespace weft
