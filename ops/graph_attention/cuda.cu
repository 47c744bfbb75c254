// Graph attention on the GPU. A group of eight lanes owns one list of edges, so that short lists keep a warp busy and
// no sum is shared. The edges' weights are made first; a second kernel then adds up the rows.
#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "weft/ops/cuda/optional_packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/graph_attention/edges.h"

namespace weft {
namespace {

constexpr int group_size = 8, block_threads = 128, groups_per_block = block_threads / group_size;

/// The calling thread's group. Those of a warp have lists of different lengths, so each names its own lanes.
struct Group {
  int lane;
  unsigned lanes;

  __device__ Group()
      : lane(threadIdx.x % group_size), lanes(((1u << group_size) - 1) << (threadIdx.x % cuda::warp_size - lane)) {}

  /// Its number among the groups of the blocks from `first_block` on.
  __device__ static int64_t index(unsigned first_block = 0) {
    return int64_t{blockIdx.x - first_block} * groups_per_block + threadIdx.x / group_size;
  }

  template <class T>
  __device__ T from_lane(T value, int other) const {
    return __shfl_sync(lanes, value, other, group_size);
  }

  template <class Combine>
  __device__ float reduce(float value, Combine combine) const {
    return cuda::warp_reduce(value, combine, group_size, lanes);
  }
};

cuda::Grid grid_of_groups(int64_t groups) { return {ceil_div(groups, groups_per_block), block_threads}; }

/// Writes the softmax over `list` to its slots in `weights`, times `factor(k)`. Lane l has the entries l, l + 8, ...
template <class Factor>
__device__ void softmax(const Group& group, const Edges& edges, const Incoming& list, int head, float* weights,
                        const Factor& factor) {
  constexpr int at_once = 4;  // Each score is two dependent loads away.
  float largest = -INFINITY;
  for (int32_t first = group.lane; first < list.count; first += at_once * group_size) {
    float logits[at_once];
    WEFT_UNROLL
    for (int i = 0; i < at_once; ++i) {
      const int32_t k = first + i * group_size, source = k < list.count ? list[k].other : -1;
      logits[i] = source < 0 ? -INFINITY : edges.logit(list, source, head);
    }
    WEFT_UNROLL
    for (int i = 0; i < at_once; ++i) {
      if (const int32_t k = first + i * group_size; k < list.count) weights[list.slot(k)] = logits[i];
      largest = max(largest, logits[i]);
    }
  }
  largest = group.reduce(largest, cuda::Max());
  float sum = 0;
  for (int32_t k = group.lane; k < list.count; k += group_size) sum += expf(weights[list.slot(k)] - largest);
  const float share = 1 / group.reduce(sum, cuda::Sum());
  for (int32_t k = group.lane; k < list.count; k += group_size) {
    float& weight = weights[list.slot(k)];
    weight = weight == -INFINITY ? 0 : expf(weight - largest) * share * factor(k);
  }
}

/// A group owns one head of one target, and writes its part of `weights` [heads, slots].
__global__ void __launch_bounds__(block_threads) weigh_edges(Edges edges, float* weights) {
  cuda::begin_kernel();
  if (Group::index() >= int64_t{edges.targets} * edges.heads) return;
  const int32_t target = Group::index() / edges.heads, head = Group::index() % edges.heads;
  const Mask mask = edges.mask();
  softmax(Group(), edges, edges.list(target), head, weights + head * edges.slots,
          [&](int32_t k) { return mask ? mask(target, k * edges.heads + head) : 1; });
}

/// The columns that a group sums: one cache line of whole packs, or 32 single elements.
template <class P>
struct Tile {
  static constexpr int packs_per_lane = P::size > 1 ? 1 : 4, stripe = group_size * P::size;
  static constexpr int columns = packs_per_lane * stripe;
};

template <class T>
struct WeightedSum {
  const float* weights;  ///< [heads, slots]
  int64_t slots;
  int head_size;
  Rows<T> terms, sums;
  int32_t count;  ///< Of sums.
};

/// A group owns one tile of one row of the sums. All rows of a tile come before the next tile, so the columns that are
/// being read stay in L2 where whole rows would not: a line for each of 233,000 nodes is 30 MB.
template <class P, class Lists, class T = typename P::Element>
__global__ void __launch_bounds__(block_threads) sum_rows(Lists lists, WeightedSum<T> task) {
  using Part = Tile<P>;
  cuda::begin_kernel();
  const Group group;
  const unsigned blocks_per_tile = (task.count + groups_per_block - 1) / groups_per_block;
  const int tile = blockIdx.x / blocks_per_tile, tiles_per_head = (task.head_size + Part::columns - 1) / Part::columns;
  const int64_t row = Group::index(tile * blocks_per_tile);
  if (row >= task.count) return;
  const int head = tile / tiles_per_head, in_head = tile % tiles_per_head * Part::columns + group.lane * P::size;
  const int column = head * task.head_size + in_head;
  const auto has_pack = [&](int pack) { return in_head + pack * Part::stripe < task.head_size; };

  const auto list = lists.list(row);
  const float* const weights = task.weights + head * task.slots;
  struct Term {
    int32_t row = -1;
    float weight = 0;
  };
  const auto own_term = [&](int32_t first) -> Term {
    if (first + group.lane >= list.count) return {};
    const Edge edge = list[first + group.lane];
    return {edge.other, weights[edge.slot]};
  };

  float sums[Part::packs_per_lane][P::size] = {};
  Term next = own_term(0);
  for (int32_t first = 0; first < list.count; first += group_size) {
    const Term own = next;
    next = own_term(first + group_size);
    P packs[group_size][Part::packs_per_lane];
    WEFT_UNROLL
    for (int i = 0; i < group_size; ++i) {
      const int32_t other = group.from_lane(own.row, i);
      WEFT_UNROLL
      for (int p = 0; p < Part::packs_per_lane; ++p)
        packs[i][p] = cuda::load_if<P>(other >= 0 && has_pack(p), task.terms[other] + column + p * Part::stripe);
    }
    WEFT_UNROLL
    for (int i = 0; i < group_size; ++i) {
      const float weight = group.from_lane(own.weight, i);
      WEFT_UNROLL
      for (int j = 0; j < Part::packs_per_lane * P::size; ++j)
        sums[j / P::size][j % P::size] += weight * packs[i][j / P::size][j % P::size];
    }
  }
  WEFT_UNROLL
  for (int p = 0; p < Part::packs_per_lane; ++p)
    if (has_pack(p)) P::of([&](int i) { return sums[p][i]; }).store(task.sums[row] + column + p * Part::stripe);
}

template <class Lists>
void launch_sums(const Context& context, const Edges& edges, const Lists& lists, const float* weights,
                 const TensorView& terms, const TensorView& sums) {
  cuda::visit_pack(sums.dtype, cuda::fits_packs(edges.head_size, terms, sums), [&]<class P>(P) {
    const int32_t count = sums.rows();
    cuda::Grid grid = grid_of_groups(count);
    grid.blocks.x *= edges.heads * ceil_div(edges.head_size, Tile<P>::columns);
    cuda::launch(context, sum_rows<P, Lists>, grid, lists,
                 WeightedSum<typename P::Element>{weights, edges.slots, edges.head_size, terms, sums, count});
  });
}

/// A group owns one head of one target. It fills its edges' entries of `arrays`, and writes the gradient of the
/// target's own score.
template <class P, class T = typename P::Element>
__global__ void __launch_bounds__(block_threads)
    edge_gradients(Edges edges, Rows<T> values, Rows<T> given, EdgeArrays arrays, Rows<float> of_scores) {
  cuda::begin_kernel();
  if (Group::index() >= int64_t{edges.targets} * edges.heads) return;
  const Group group;
  const int32_t target = Group::index() / edges.heads, head = Group::index() % edges.heads;
  const Incoming list = edges.list(target);
  if (list.count == 0) return;
  const Mask mask = edges.mask();
  float *const weights = arrays.weights + head * edges.slots, *const slopes = arrays.slopes + head * edges.slots;
  softmax(group, edges, list, head, weights, [](int32_t) { return 1.0f; });

  // The lanes share the columns of eight edges, and then each keeps the dot product of its own.
  float mean = 0;
  for (int32_t first = 0; first < list.count; first += group_size) {
    const int32_t k = first + group.lane;
    const Edge own = k < list.count ? list[k] : Edge();
    int32_t sources[group_size];
    float partial[group_size] = {};
    WEFT_UNROLL
    for (int i = 0; i < group_size; ++i) sources[i] = group.from_lane(own.other, i);
    for (int at = group.lane * P::size; at < edges.head_size; at += group_size * P::size) {
      const int column = head * edges.head_size + at;
      const P gradient = P::load(given[target] + column);
      P packs[group_size];
      WEFT_UNROLL
      for (int i = 0; i < group_size; ++i) packs[i] = cuda::load_if<P>(sources[i] >= 0, values[sources[i]] + column);
      WEFT_UNROLL
      for (int i = 0; i < group_size * P::size; ++i)
        partial[i / P::size] += gradient[i % P::size] * packs[i / P::size][i % P::size];
    }
    float dot = 0;
    WEFT_UNROLL
    for (int i = 0; i < group_size; ++i)
      if (const float sum = group.reduce(partial[i], cuda::Sum()); i == group.lane) dot = sum;
    if (own.other >= 0) mean += weights[own.slot] * (slopes[own.slot] = mask(target, k * edges.heads + head) * dot);
  }
  mean = group.reduce(mean, cuda::Sum());

  float total = 0;
  for (int32_t k = group.lane; k < list.count; k += group_size) {
    const auto [slot, source] = list[k];
    if (source < 0) continue;
    total += slopes[slot] = weights[slot] * (slopes[slot] - mean) * edges.slope(list, source, head);
    weights[slot] *= mask(target, k * edges.heads + head);
    if (head == 0) arrays.source_of[slot] = source, arrays.target_of[slot] = target;
  }
  total = group.reduce(total, cuda::Sum());
  if (group.lane == 0) of_scores[list.own_row][edges.heads + head] = total;
}

/// A group owns one head of one node, and writes the gradient of its score as a source.
__global__ void __launch_bounds__(block_threads)
    sum_slopes(Edges edges, Outgoing outgoing, const float* slopes, Rows<float> of_scores) {
  cuda::begin_kernel();
  if (Group::index() >= int64_t{edges.nodes} * edges.heads) return;
  const Group group;
  const int32_t node = Group::index() / edges.heads, head = Group::index() % edges.heads;
  const Outgoing::List list = outgoing.list(node);
  float total = 0;
  for (int32_t k = group.lane; k < list.count; k += group_size) total += slopes[head * edges.slots + list.slots[k]];
  total = group.reduce(total, cuda::Sum());
  if (group.lane == 0) of_scores[node][head] = total;
}

struct ClearSlot {
  int32_t *source_of, *slots;

  __device__ void operator()(int64_t slot) const { source_of[slot] = -1, slots[slot] = slot; }
};

/// Finds where a node's edges start among the sorted ones.
struct FindStart {
  const uint32_t* sorted_sources;
  int32_t count;
  int32_t* starts;

  __device__ void operator()(int64_t node) const {
    int32_t low = 0;
    for (int32_t high = count; low < high;) {
      const int32_t middle = low + (high - low) / 2;
      sorted_sources[middle] < node ? low = middle + 1 : high = middle;
    }
    starts[node] = low;
  }
};

/// A stable sort of the slots by their source, in the memory behind the other arrays. A source of -1 comes last.
class SlotSort {
 public:
  explicit SlotSort(const Edges& edges)
      : count_(edges.slots),
        nodes_(edges.nodes),
        bits_(std::bit_width<uint32_t>(nodes_)),
        array_bytes_(round_up(edges.slots * int64_t{sizeof(int32_t)}, 256)) {
    sort(nullptr, work_bytes_, nullptr, nullptr, nullptr, nullptr, nullptr);
  }

  size_t bytes() const { return 2 * array_bytes_ + work_bytes_; }

  void clear(const Context& context, const EdgeArrays& arrays) const {
    cuda::launch_each(context, count_, ClearSlot{arrays.source_of, unsorted_slots(arrays)});
  }

  void run(const Context& context, const EdgeArrays& arrays) const {
    auto* const sorted_sources = reinterpret_cast<uint32_t*>(arrays.rest + array_bytes_);
    size_t work_bytes = work_bytes_;
    sort(arrays.rest + 2 * array_bytes_, work_bytes, reinterpret_cast<const uint32_t*>(arrays.source_of),
         sorted_sources, unsorted_slots(arrays), arrays.sorted_slots, context.stream());
    cuda::launch_each(context, nodes_ + 1, FindStart{sorted_sources, count_, arrays.starts});
  }

 private:
  static int32_t* unsorted_slots(const EdgeArrays& arrays) { return reinterpret_cast<int32_t*>(arrays.rest); }

  /// With no `work`, it only sets `work_bytes`.
  void sort(void* work, size_t& work_bytes, const uint32_t* keys, uint32_t* sorted_keys, const int32_t* slots,
            int32_t* sorted_slots, cudaStream_t stream) const {
    cuda::check(cub::DeviceRadixSort::SortPairs(work, work_bytes, keys, sorted_keys, slots, sorted_slots, count_, 0,
                                                bits_, stream),
                "sorting edges");
  }

  int32_t count_, nodes_;
  int bits_;
  size_t array_bytes_, work_bytes_ = 0;
};

}  // namespace

Kernel GraphAttention::bind_cuda(const Operands& bound) const {
  const auto run = [this](const Operands& operands) {
    const Edges edges(*this, operands);
    auto* const weights = reinterpret_cast<float*>(operands.scratch);
    cuda::launch(operands.context, weigh_edges, grid_of_groups(int64_t{edges.targets} * edges.heads), edges, weights);
    launch_sums(operands.context, edges, edges, weights, operands.inputs[values], operands.outputs[0]);
  };
  const Edges edges(*this, bound);
  return {run, edges.heads * edges.slots * sizeof(float)};
}

Kernel GraphAttentionGradient::bind_cuda(const Operands& bound) const {
  const SlotSort sort({*this, bound});
  const auto run = [this, sort](const Operands& operands) {
    const Context& context = operands.context;
    const Edges edges(*this, operands);
    const EdgeArrays arrays(edges, operands.scratch);
    const TensorView &in = operands.inputs[values], &given = operands.inputs[out_gradient],
                     &of_scores = operands.outputs[scores];
    context.fill(of_scores.data, std::byte{0}, of_scores.bytes());
    sort.clear(context, arrays);
    cuda::visit_pack(in.dtype, cuda::fits_packs(edges.head_size, in, given), [&]<class P>(P) {
      cuda::launch(context, edge_gradients<P>, grid_of_groups(int64_t{edges.targets} * edges.heads), edges, in, given,
                   arrays, of_scores);
    });
    sort.run(context, arrays);
    cuda::launch(context, sum_slopes, grid_of_groups(int64_t{edges.nodes} * edges.heads), edges, arrays.outgoing(),
                 arrays.slopes, of_scores);
    launch_sums(context, edges, arrays.outgoing(), arrays.weights, given, operands.outputs[values]);
  };
  return {run, EdgeArrays::bytes({*this, bound}) + sort.bytes()};
}

}  // namespace weft
