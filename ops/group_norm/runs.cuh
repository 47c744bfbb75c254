// How the GPU shares a group among blocks, in each of which a warp owns one run of it; and the moments of such runs.
#pragma once

#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/group_norm/op.h"
#include "weft/runtime/error.h"

namespace weft::cuda {

constexpr int most_group_warps = 16;

struct alignas(float4) Moments {
  float count, mean;
  float squares;  ///< Of the distances from the mean.

  /// Takes in other values (Chan et al., 1979).
  __device__ void add(const Moments& other) {
    const float distance = other.mean - mean, share = __fdividef(other.count, fmaxf(count + other.count, 1));
    squares += other.squares + distance * distance * count * share;
    mean += distance * share;
    count += other.count;
  }

  /// Of the values of all lanes.
  __device__ Moments of_warp() const {
    const float all = warp_reduce(count, Sum()), centre = warp_reduce(count * mean, Sum()) / fmaxf(all, 1);
    return {all, centre, warp_reduce(squares + count * (mean - centre) * (mean - centre), Sum())};
  }
};

/// Block `group * blocks + i` works on that group. Sizes are in packs, of which none spans two planes.
struct Runs {
  GroupLayout layout;
  int per_plane, per_group, per_run;
  int blocks, warps;  ///< For each group, and in each block.

  Runs(const GroupLayout& layout, int pack_size, const Context& context)
      : layout(layout), per_plane(layout.pixels / pack_size), per_group(layout.size() / pack_size) {
    if (layout.size() > INT32_MAX / 2) throw Error("group_norm: a group on the GPU may have at most 2^30 elements");
    // Enough blocks to fill the GPU, each with a share that it finds in L1 when it reads that again.
    constexpr int64_t least_run_elements = 1024, cached_packs = 4096, most_blocks = 32;
    const int64_t processors = context.gpu().processors;
    const int64_t wanted = std::max(processors / layout.count, ceil_div(per_group, cached_packs));
    const bool suits_cluster = layout.count * largest_cluster >= processors && wanted <= 2 * largest_cluster;
    // Every warp merges all runs of its group, so more blocks than fill the GPU a few times would only cost.
    const int64_t allowed =
        suits_cluster ? largest_cluster : std::clamp<int64_t>(4 * processors / layout.count, 1, most_blocks);
    warps = std::min<int64_t>(most_group_warps, ceil_div(layout.size(), least_run_elements));
    blocks = std::min({wanted, allowed, ceil_div(layout.size(), warps * least_run_elements)});
    per_run = round_up(ceil_div(per_group, count()), warp_size);
  }

  /// In one group.
  __host__ __device__ int count() const { return blocks * warps; }
  Grid grid() const { return {layout.count * blocks, warps * warp_size}; }
  size_t moments_bytes() const { return layout.count * count() * sizeof(Moments); }

  /// A group's moments from those of its runs. Each warp works them out for itself.
  __device__ Moments merge(const Moments* of_runs) const {
    Moments found{};
#pragma unroll 1
    for (int run = threadIdx.x % warp_size; run < count(); run += warp_size) found.add(of_runs[run]);
    return found.of_warp();
  }
};

/// This warp's run, of which a lane takes every 32nd pack.
template <class P>
class Run {
 public:
  using T = typename P::Element;

  __device__ explicit Run(const Runs& runs)
      : group(blockIdx.x / runs.blocks),
        index(blockIdx.x % runs.blocks * runs.warps + threadIdx.x / warp_size),
        per_plane_(runs.per_plane) {
    const int first = index * runs.per_run + threadIdx.x % warp_size;
    packs_ = (min((index + 1) * runs.per_run, runs.per_group) - first + warp_size - 1) / warp_size;
    offset_ = (int64_t{group} * runs.per_group + first) * P::size;
    const int first_channel = group % static_cast<int>(runs.layout.groups) * static_cast<int>(runs.layout.channels);
    start_ = {first_channel + first / per_plane_, first % per_plane_};
    step_ = {warp_size / per_plane_, warp_size % per_plane_};
  }

  /// Calls `body(values, where they lie in a tensor, channel)` for each of this lane's packs of `x`.
  template <class Body>
  __device__ void for_each(const T* x, const Body& body) const {
    if (packs_ <= 0) return;
    Place place = start_;
    P next = P::load(x + offset_);
#pragma unroll 2
    for (int i = 0; i < packs_; ++i) {
      const P values = next;
      next = P::load(x + offset_ + min(i + 1, packs_ - 1) * stride);
      body(values, offset_ + i * stride, place.channel);
      place.channel += step_.channel, place.pack += step_.pack;
      if (place.pack >= per_plane_) ++place.channel, place.pack -= per_plane_;
    }
  }

  __device__ Moments moments(const T* x) const {
    constexpr int in_flight = 5;
    Moments found{};
#pragma unroll 1
    for (int first = 0; first < packs_; first += in_flight) {
      P packs[in_flight];
      WEFT_UNROLL
      for (int i = 0; i < in_flight; ++i) packs[i] = P::load(x + offset_ + min(first + i, packs_ - 1) * stride);
      // Measured from one of the values, so few squares lose next to nothing to cancellation.
      const float origin = packs[0][0], count = min(in_flight, packs_ - first) * P::size;
      float sum = 0, squares = 0;
      WEFT_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        float own_sum = 0, own_squares = 0;
        WEFT_UNROLL
        for (int j = 0; j < P::size; ++j) {
          const float distance = packs[i][j] - origin;
          own_sum += distance, own_squares += distance * distance;
        }
        // With a branch here, the compiler would move each load behind the sums before it.
        const float counts = first + i < packs_;
        sum += counts * own_sum, squares += counts * own_squares;
      }
      const float mean = __fdividef(sum, count);
      found.add({count, origin + mean, squares - sum * mean});
    }
    return found.of_warp();
  }

  __device__ int first_channel() const { return packs_ > 0 ? start_.channel : 0; }

  const int group, index;

 private:
  static constexpr int stride = warp_size * P::size;

  struct Place {
    int channel, pack;
  };

  const int per_plane_;
  int packs_;
  int64_t offset_;
  Place start_, step_;
};

template <class P>
__global__ void find_moments(const Runs runs, const typename P::Element* x, Moments* moments) {
  const Run<P> run(runs);
  begin_kernel();
  const Moments found = run.moments(x);
  if (threadIdx.x % warp_size == 0) moments[int64_t{run.group} * runs.count() + run.index] = found;
}

}  // namespace weft::cuda
