// Attention for a step of decoding, which is bound by latency and by the bytes of the cache.
//
// A block owns one head of one list of keys, with up to eight queries that share it: the heads of a group, or the beams
// of a source. Its warps take the keys in turns, the first turn before the queries exist, and are merged at the end.
// On Hopper, the blocks of a cluster share out a long list, and send what they found to the first of them.
// A head is padded with zeros to `Head` elements.
#pragma once

#include <bit>

#include "weft/ops/attention/few_queries_warp.cuh"
#include "weft/ops/attention/key_lists.cuh"
#include "weft/ops/cuda/tile_copies.cuh"

namespace weft::cuda::few_queries {

constexpr int most_warps = 12;
constexpr int cached_bytes = 3 << 19;  ///< Of one layer, if those of all are to stay in L2.

/// What the registers allow.
template <int Head>
constexpr int warps_per_processor = Head == 64 ? 16 : 12;

/// For a list of `keys`, of which a block holds `held` at a time. A cluster starts late, which costs about a second
/// turn.
WEFT_HOST_DEVICE inline int useful_blocks(int keys, int held) { return keys <= 2 * held ? 1 : (keys - 1) / held + 1; }

struct Division {
  int cluster;
  int queries;      ///< The most that a block takes at a time.
  int portions;     ///< Blocks or clusters among which the query heads of one head of keys are divided.
  int cached_keys;  ///< A list up to this long may stay in L2 from step to step.
  /// The keys, and all that locates them and the queries, may be read before the kernel ahead has ended.
  bool settled;
};

/// Two neighbouring columns of one query, over several Partials.
struct Merged {
  float peak = lowest_peak, mass = 0;
  float2 sums{};

  template <int Head>
  __device__ Merged(const Partial<Head>* partials, int count, int column) {
#pragma unroll 1
    for (; count >= 8; count -= 8, partials += 8) add<8>(partials, column);
    if (count >= 4) add<4>(partials, column), count -= 4, partials += 4;
    if (count >= 2) add<2>(partials, column), count -= 2, partials += 2;
    if (count >= 1) add<1>(partials, column);
  }

 private:
  template <int Count, int Head>
  __device__ void add(const Partial<Head>* partials, int column) {
    const float old_peak = peak;
    WEFT_UNROLL
    for (int i = 0; i < Count; ++i) peak = fmaxf(peak, partials[i].peak_and_mass.x);
    const float decay = DeviceMath::exp2(old_peak - peak);
    mass *= decay, sums.x *= decay, sums.y *= decay;
    WEFT_UNROLL
    for (int i = 0; i < Count; ++i) {
      const float2 found = partials[i].peak_and_mass,
                   terms = *reinterpret_cast<const float2*>(partials[i].sums + column);
      const float share = DeviceMath::exp2(found.x - peak);
      mass += share * found.y, sums.x += share * terms.x, sums.y += share * terms.y;
    }
  }
};

/// The steps of one block's work, in their order.
template <class T, int Head, class Source>
class Block {
  using Held = HeldKeys<T, Head>;

 public:
  __device__ Block(const Source& a, const Division& division, int unit, Partial<Head>* partials, Barrier& has_mail)
      : a_(a), division_(division), unit_(unit), list_(a.keys_of(unit)), partials_(partials), has_mail_(has_mail) {
    const int place = blockIdx.x / division.cluster, first_query = place % division.portions * most_queries;
    const int head = place / division.portions * (Source::has_own_key ? a.heads.group : 1);
    const int column = a.key_column(head), size = a.heads.size;
    listed_ = {{list_.keys.data + column, list_.keys.stride, size},
               {list_.values.data + column, list_.values.stride, size}};
    if constexpr (Source::has_own_key) own_ = {{a.keys[unit] + column, 0, size}, {a.values[unit] + column, 0, size}};
    blocks_ = min(division.cluster, useful_blocks(list_.count, warps_ * Held::count));
    group_ = a.queries_of(unit, head, list_.count).from(first_query);
    if constexpr (Source::has_own_key) slot_ = first_query == 0 ? a.lists.place(unit).slot : 0;
  }

  /// The first block waits for the kernel ahead on behalf of those that have no keys.
  __device__ bool is_idle() const { return rank_ >= blocks_; }

  __device__ void prepare() {
    prepare_pass();
#if WEFT_IS_HOPPER
    if (blocks_ == 1) return;
    if (threadIdx.x == 0) has_mail_.set_up(1);
    meet_cluster();
#endif
  }

  __device__ void run() {
    if constexpr (Source::has_own_key) {
      attend_to_all(0);
    } else {
      for (int pass = 0; group_.count > 0; ++pass, group_ = group_.from(most_queries)) {
        if (pass > 0) meet(), prepare_pass();
        attend_to_all(pass);
      }
    }
  }

 private:
  __device__ int turn_keys() const { return blocks_ * warps_ * Held::count; }

  /// Past the list, its last key stands in.
  __device__ int row_at(int first_key) const {
    return list_.row_of(min(first_key + lane_ % Held::count, list_.count - 1));
  }

  __device__ void prepare_pass() {
    if (first_key_ < list_.count) next_row_ = row_at(first_key_), load_keys(first_key_);
    const QueryGroup own = own_query();
    query_ = {a_.queries[own.row] + a_.query_column(own.head), 0, a_.heads.size};
  }

  /// The table is read a turn ahead, so that no load waits for another.
  __device__ void load_keys(int first_key) {
    const int row = a_.checked(next_row_);
    next_row_ = row_at(first_key + turn_keys());
    held_.load(listed_, row, CachePolicy(list_.count > division_.cached_keys ? 1 : CachePolicy::least_share));
  }

  __device__ int queries() const { return min(group_.count, most_queries); }
  __device__ QueryGroup own_query() const { return group_.from(min(across(), queries() - 1)); }

  __device__ void meet() const {
#if WEFT_IS_HOPPER
    if (blocks_ > 1) return sync_cluster();
#endif
    __syncthreads();
  }

  __device__ void attend_to_all(int pass) {
    const float scale = a_.heads.scale * log2_e;
    DotFactor<T, Head> query;
    query.load_first(query_);

    // The last warp has the fewest keys, and so takes the row's own. It also carries that to the cache.
    RunningSoftmax<T, Head> softmax;
    if (Source::has_own_key && rank_ == 0 && warp_ == warps_ - 1) {
      DotFactor<T, Head> key;
      ValueFactor<T, Head> value;
      key.load_first(own_.keys), value.load_first(own_.values);
      query.pad_with_zeros(a_.heads.size);
      softmax.start_with(query.dot(key).x * scale + (a_.biases ? log2_e * a_.bias(own_query().head, 0) : 0), value);
      if (slot_ != 0 && across() == 0) key.store(listed_.keys, slot_);
      if (slot_ != 0 && along() == 0) value.store(listed_.values, slot_);
    }
    query.pad_with_zeros(a_.heads.size);
    for (int first = first_key_; first < list_.count;) {
      typename RunningSoftmax<T, Head>::Scores scores;
      WEFT_UNROLL
      for (int i = 0; i < 2 * Held::runs; ++i) {
        const float2 products = query.dot(held_.keys[i / 2][i % 2]);
        scores[2 * i] = first + Held::key_of(2 * i) < list_.count ? products.x * scale : -INFINITY;
        scores[2 * i + 1] = first + Held::key_of(2 * i + 1) < list_.count ? products.y * scale : -INFINITY;
      }
      if (a_.biases) {
        const QueryGroup own = own_query();
        WEFT_UNROLL
        for (int i = 0; i < 4 * Held::runs; ++i)
          scores[i] += log2_e * a_.bias(own.head, first + Held::key_of(i) - own.place);
      }
      softmax.add(scores, held_);
      if ((first += turn_keys()) < list_.count) load_keys(first);
    }
    softmax.hand_in(partials_ + warp_, warps_, queries());
    __syncthreads();
    finish(queries(), pass);
  }

  /// A warp merges 64 columns of one query at a time.
  __device__ void finish(int queries, int pass) const {
    const auto each_pair = [&](const auto& body) {
#pragma unroll 1
      for (int i = warp_; i < queries * (Head / 64); i += warps_)
        body(i / (Head / 64), i % (Head / 64) * 64 + 2 * lane_);
    };
    const Partial<Head>* partials = partials_;
    int count = warps_;
#if WEFT_IS_HOPPER
    if (blocks_ > 1) {
      Partial<Head>* mail = partials_ + division_.queries * warps_;
      if (rank_ == 0 && threadIdx.x == 0) has_mail_.arrive_expecting(blocks_ * queries * (Head + 2) * sizeof(float));
      each_pair([&](int query, int column) {
        const Merged merged(partials_ + query * warps_, warps_, column);
        Partial<Head>& letter = mail[query * blocks_ + rank_];
        send(reinterpret_cast<float2*>(letter.sums + column), 0, merged.sums, has_mail_);
        if (column == 0) send(&letter.peak_and_mass, 0, {merged.peak, merged.mass}, has_mail_);
      });
      if (rank_ > 0) return;
      has_mail_.wait(pass);
      partials = mail, count = blocks_;
    }
#endif
    each_pair([&](int query, int column) {
      const QueryGroup own = group_.from(query);
      const Merged merged(partials + query * count, count, column);
      const float share = merged.mass == 0 ? 0 : __fdividef(1, merged.mass);
      store_pair<T>(reinterpret_cast<std::byte*>(a_.out[own.row] + a_.query_column(own.head) + column),
                    share * merged.sums.x, share * merged.sums.y, column < a_.heads.size);
      if constexpr (!Source::has_own_key)
        if (column == 0)
          a_.log_masses[a_.softmax_index(own.row, own.head)] = log_mass(merged.peak * (1 / log2_e), merged.mass);
    });
  }

  const Source& a_;
  const Division& division_;
  const int warp_ = uniform(threadIdx.x / warp_size), lane_ = threadIdx.x % warp_size, warps_ = blockDim.x / warp_size;
  const int rank_ = blockIdx.x % division_.cluster, first_key_ = (rank_ * warps_ + warp_) * Held::count, unit_;
  const KeyList<T> list_;
  Partial<Head>* partials_;  // By query, then by warp. Those of the cluster's blocks follow.
  Barrier& has_mail_;
  QueryGroup group_;
  KeysAndValues<T, Head> listed_, own_;
  typename DotFactor<T, Head>::Places query_;
  int blocks_, slot_ = 0, next_row_;
  Held held_;
};

template <class T, int Head, class Source>
__global__ void __launch_bounds__(warps_per_processor<Head>* warp_size)
    attend_few(const __grid_constant__ Source a, const __grid_constant__ Division division) {
#if WEFT_HAS_TENSOR_CORES
  extern __shared__ float4 few_queries_memory[];
  __shared__ Barrier has_mail;
  const int unit = blockIdx.y + blockIdx.z * gridDim.y;
  release_next_kernel();
  if (!division.settled || unit >= a.units()) await_inputs();
  if (unit >= a.units()) return;
  Block<T, Head, Source> block(a, division, unit, reinterpret_cast<Partial<Head>*>(few_queries_memory), has_mail);
  if (block.is_idle()) return;
  block.prepare();
  await_inputs();
  block.run();
#endif
}

/// `settled` is as in a Division.
template <class T, int Head = 64, class Source>
void attend(const Source& source, int64_t key_rows, bool settled, const Context& context) {
  if constexpr (Head == 64)
    if (source.heads.size > Head) return attend<T, 128>(source, key_rows, settled, context);
  const int group = Source::has_own_key ? source.heads.group : 1, portions = ceil_div(group, most_queries);
  const int64_t across = source.heads.count / group * portions, units = source.units(),
                processors = context.gpu().processors;
  // As many warps as still let all blocks be on the GPU at once.
  const int64_t busy = across * (Source::has_own_key ? units : units - 1);  // The last sequence is that of spare rows.
  const int warps = std::clamp<int64_t>(warps_per_processor<Head> / ceil_div(busy, processors), 1, most_warps);
  // No list is longer than the keys. That limit drops only blocks that would be idle, and so changes no sum.
  const int64_t idle_share = capability(context) == 90 ? processors / (across * units) : 0;
  const int cluster = std::min(std::bit_floor<uint64_t>(std::clamp<int64_t>(idle_share, 1, largest_cluster)),
                               std::bit_ceil<uint64_t>(useful_blocks(key_rows, warps * HeldKeys<T, Head>::count)));
  const int64_t key_bytes = 2 * source.heads.count / source.heads.group * source.heads.size * sizeof(T);
  const Division division{cluster, Source::has_own_key ? std::min(group, most_queries) : most_queries, portions,
                          int(cached_bytes / (units * key_bytes)), settled};
  const Extent blocks(across * cluster, std::min(units, most_blocks_along_y), ceil_div(units, most_blocks_along_y));
  const size_t shared_bytes = division.queries * (warps + (cluster > 1 ? cluster : 0)) * sizeof(Partial<Head>);
  launch(context, attend_few<T, Head, Source>,
         {blocks, warps * warp_size, shared_bytes, cluster, decoding_shared_percent}, source, division);
}

}  // namespace weft::cuda::few_queries
