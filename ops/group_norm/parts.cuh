// How the GPU cuts a group into parts. A block holds one part in its registers, and finds its moments.
#pragma once

#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/group_norm/op.h"
#include "weft/runtime/error.h"

namespace weft::cuda {

constexpr int packs_per_thread = 5, most_part_threads = 512, most_cluster_parts = 8;

struct Moments {
  float mean, squares;  ///< The squares are of the distances from the mean.
};

/// Block `group * count + part` owns a part. Sizes are in packs, of which none spans two planes.
struct Parts {
  GroupLayout layout;
  int per_plane, per_group, per_part;
  int count;

  /// As few parts as keep every processor busy, but no more than a cluster has unless the registers need them.
  Parts(const GroupLayout& layout, int pack_size, const Context& context)
      : layout(layout), per_plane(layout.pixels / pack_size), per_group(layout.size() / pack_size) {
    constexpr int64_t blocks_per_processor = 2, least_packs = 4 * warp_size * packs_per_thread;
    if (layout.size() > INT32_MAX / 2) throw Error("group_norm: a group on the GPU may have at most 2^30 elements");
    const int64_t needed = ceil_div(per_group, most_part_threads * packs_per_thread);
    const int64_t useful =
        std::min({blocks_per_processor * context.gpu().processors / std::max<int64_t>(layout.count, 1),
                  per_group / least_packs, int64_t{most_cluster_parts}});
    per_part = ceil_div(per_group, std::max(needed, useful));
    count = ceil_div(per_group, per_part);
  }

  Grid grid() const {
    return {static_cast<unsigned>(layout.count * count),
            static_cast<unsigned>(round_up(ceil_div(per_part, packs_per_thread), warp_size))};
  }
  size_t moments_bytes() const { return layout.count * count * sizeof(Moments); }

  __device__ int size_of(int part) const { return min(per_part, per_group - part * per_part); }

  /// A group's moments from those of its parts. Each warp works them out for itself.
  __device__ Moments merge(const Moments* of_parts, int pack_size) const {
    const int lane = threadIdx.x % warp_size;
    float sum = 0, squares = 0;
    for (int part = lane; part < count; part += warp_size) sum += of_parts[part].mean * size_of(part);
    const float mean = warp_reduce(sum, Sum(), count) / per_group;
    for (int part = lane; part < count; part += warp_size) {
      const float distance = of_parts[part].mean - mean;
      squares += of_parts[part].squares + distance * distance * (size_of(part) * pack_size);
    }
    squares = warp_reduce(squares, Sum(), count);
    return {__shfl_sync(all_lanes, mean, 0), __shfl_sync(all_lanes, squares, 0)};
  }
};

/// This block's part.
template <class P>
class Part {
 public:
  using T = typename P::Element;

  __device__ explicit Part(const Parts& parts)
      : group(blockIdx.x / parts.count), index(blockIdx.x % parts.count), size_(parts.size_of(index)) {
    const int first = index * parts.per_part + threadIdx.x;
    const int first_channel = group % static_cast<int>(parts.layout.groups) * static_cast<int>(parts.layout.channels);
    start_ = (int64_t{group} * parts.per_group + first) * P::size;
    for_each([&](int i) { channels[i] = first_channel + (first + i * blockDim.x) / parts.per_plane; });
  }

  /// Calls `body(i)` for each pack that this thread has.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    WEFT_UNROLL
    for (int i = 0; i < packs_per_thread; ++i)
      if (threadIdx.x + i * blockDim.x < size_) body(i);
  }

  /// Where pack `i` lies in a tensor.
  __device__ int64_t offset(int i) const { return start_ + i * blockDim.x * P::size; }

  __device__ void load(const T* x) {
    for_each([&](int i) { packs[i] = P::load(x + offset(i)); });
  }

  __device__ Moments moments() const {
    const float mean = sum([](float x) { return x; }) / (size_ * P::size);
    return {mean, sum([&](float x) { return (x - mean) * (x - mean); })};
  }

  const int group, index;
  int channels[packs_per_thread];
  P packs[packs_per_thread];

 private:
  template <class Term>
  __device__ float sum(const Term& term) const {
    float sums[2] = {};
    for_each([&](int i) {
      WEFT_UNROLL
      for (int j = 0; j < P::size; ++j) sums[j % 2] += term(packs[i][j]);
    });
    return block_reduce(sums[0] + sums[1], Sum());
  }

  const int size_;
  int64_t start_;
};

template <class P>
__global__ void __launch_bounds__(most_part_threads)
    find_moments(const Parts parts, const typename P::Element* x, Moments* moments) {
  Part<P> part(parts);
  begin_kernel();
  part.load(x);
  const Moments found = part.moments();
  if (threadIdx.x == 0) moments[blockIdx.x] = found;
}

}  // namespace weft::cuda
