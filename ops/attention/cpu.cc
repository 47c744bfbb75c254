// Attention on the CPU. A task owns one head of some queries, and takes the keys a block at a time, rescaling what it
// has summed whenever a higher score turns up.
//
// A tile of queries works transposed, with a query in each lane. So only the queries are packed, the keys and values
// are read where they lie, and a softmax never sums across lanes. A few queries go one by one instead.
#include <algorithm>
#include <utility>

#include "weft/ops/attention/operands.h"
#include "weft/ops/cpu/kernels.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/matmul/kernels.h"

namespace weft {
namespace {

using cpu::Strided;

constexpr int tile_queries = cpu::strip_width, few_queries = 4, block_keys = 96;

float normalizer(float mass) { return mass == 0 ? 0 : 1 / mass; }

/// The scratch of a thread: two strips with a row for each element of a head.
int64_t floats_per_thread(const Heads& heads) { return 2 * heads.size * cpu::strip_width; }

size_t scratch_bytes(const Operands& operands, const Heads& heads) {
  return operands.context.pool().size() * floats_per_thread(heads) * sizeof(float);
}

float* scratch_of_thread(const Operands& operands, const Heads& heads) {
  return reinterpret_cast<float*>(operands.scratch) +
         operands.context.pool().current_thread() * floats_per_thread(heads);
}

/// One head of one query. Its keys and values may lie anywhere, and keep their type.
struct Query {
  int row, head;
  int keys, place;  ///< How many keys it sees, and at which of them it stands.
  DType dtype;
};

/// `entry(index)` gives the addresses of a key and its value, and `drop(weights, first, count)` may thin the weights of
/// a block. Returns the logarithm of the softmax's denominator.
template <class T, class Entry, class Drop>
float attend_query(const AttentionOperands<T>& a, const Query& query, float* scratch, const Entry& entry,
                   const Drop& drop) {
  const auto& kernels = dispatched<cpu::RowKernels>();
  const int size = a.heads.size, column = a.query_column(query.head);
  float *scaled = scratch, *sum = scratch + size;
  dispatched<cpu::ProductKernels>().copy({a.queries[query.row] + column, 0, 1, query.dtype}, 1, size, scaled, 0);
  kernels.apply({.factor = a.heads.scale}, scaled, nullptr, scaled, size);
  std::fill_n(sum, size, 0.f);

  float peak = lowest_peak, mass = 0;
  alignas(64) float scores[block_keys];
  const void *keys[block_keys], *values[block_keys];
  for (int first = 0; first < query.keys; first += block_keys) {
    const int count = std::min(block_keys, query.keys - first);
    for (int i = 0; i < count; ++i) std::tie(keys[i], values[i]) = entry(first + i);
    kernels.dots(scaled, keys, query.dtype, count, size, scores);
    for (int i = 0; a.biases && i < count; ++i) scores[i] += a.bias(query.head, first + i - query.place);

    const float old_peak = std::exchange(peak, std::max(peak, kernels.largest(scores, count)));
    const float decay = first == 0 ? 0 : std::exp(old_peak - peak);
    mass = mass * decay + kernels.exponentiate(scores, peak, scores, count);
    drop(scores, first, count);
    kernels.blend(scores, values, query.dtype, count, size, decay, sum);
  }
  kernels.apply({.factor = normalizer(mass)}, sum, nullptr, sum, size);
  convert(sum, f32, a.out[query.row] + column, query.dtype, size);
  return log_mass(peak, mass);
}

void attend_one_by_one(const PackedOperands<float>& a, const Tiling::Tile& tile, int head, float* scratch) {
  const Pairing pairing = a.pairing(tile.sequence);
  const Mask mask = a.mask();
  const int begin = pairing.keys.begin, column = a.key_column(head);
  for (int row = tile.rows.begin; row < tile.rows.end; ++row) {
    const int softmax = a.softmax_index(row, head);
    a.log_masses[softmax] = attend_query(
        a, {row, head, pairing.end_key(row) - begin, pairing.place(row) - begin, f32}, scratch,
        [&](int key) { return std::pair(a.keys[begin + key] + column, a.values[begin + key] + column); },
        [&](float* weights, int first, int count) {
          if (mask) dispatched<cpu::RowKernels>().drop_along_row(mask, softmax, begin + first, weights, weights, count);
        });
  }
}

void attend_tile(const PackedOperands<float>& a, const Tiling::Tile& tile, int head, float* scratch) {
  const auto& products = dispatched<cpu::ProductKernels>();
  const auto& kernels = dispatched<cpu::RowKernels>();
  const Pairing pairing = a.pairing(tile.sequence);
  const Mask mask = a.mask();
  const int begin = tile.rows.begin, width = tile.rows.size(), size = a.heads.size;
  const int whole_vectors = round_up(width, 16);
  const auto of_key = [&](const Rows<float>& rows, int key) {
    return Strided{rows[key] + a.key_column(head), rows.stride};
  };

  float *queries = scratch, *sums = scratch + size * tile_queries;
  products.pack({a.queries[begin] + a.query_column(head), 1, a.queries.stride}, size, width, f32, queries);
  kernels.apply({.factor = a.heads.scale}, queries, nullptr, queries, size * tile_queries);
  std::fill_n(sums, size * tile_queries, 0.f);
  alignas(64) float scores[block_keys * tile_queries], peaks[tile_queries], masses[tile_queries] = {};
  std::ranges::fill(peaks, lowest_peak);

  for (int first = pairing.keys.begin, end = pairing.end_key(tile.rows.end - 1); first < end; first += block_keys) {
    const int count = std::min(block_keys, end - first);
    products.multiply({count, whole_vectors, size, queries, scores, tile_queries}, of_key(a.keys, first), f32);
    for (int key = first; key < first + count && (a.biases || a.causal); ++key) {
      float* of_queries = scores + (key - first) * tile_queries;
      for (int i = 0; a.biases && i < width; ++i) of_queries[i] += a.bias(head, key - pairing.place(begin + i));
      std::fill_n(of_queries, std::max(pairing.first_query(key) - begin, 0), -INFINITY);
    }
    kernels.weigh_columns(scores, count, width, peaks, masses, sums, size);
    for (int i = 0; mask && i < count; ++i)
      kernels.drop_along_column(mask, a.softmax_index(begin, head), a.heads.count, first + i, scores + i * tile_queries,
                                width);
    products.multiply({size, whole_vectors, count, scores, sums, tile_queries, nullptr, sums, tile_queries},
                      of_key(a.values, first).transposed(), f32);
  }

  for (int i = 0; i < width; ++i) {
    a.log_masses[a.softmax_index(begin + i, head)] = log_mass(peaks[i], masses[i]);
    masses[i] = normalizer(masses[i]);
  }
  for (float* row = sums; row < sums + size * tile_queries; row += tile_queries)
    kernels.apply({.combine = Combine::multiply}, row, masses, row, whole_vectors);
  products.copy({sums, 1, tile_queries}, width, size, a.out[begin] + a.query_column(head), a.out.stride);
}

/// `T` only gives the size of an element. The cache keeps its type, since widening all of it would dwarf the step.
template <class T>
void attend_cached(const Operands& operands, const CachedAttention& op) {
  const CachedOperands<T> a(operands, op);
  operands.context.pool().for_each(int64_t{a.rows} * a.heads.count, [&](int64_t task) {
    const int row = task / a.heads.count, head = task % a.heads.count, column = a.key_column(head);
    const auto place = a.lists.place(row);
    const auto entry = [&](int key) {
      if (key == place.earlier) return std::pair(a.keys[row] + column, a.values[row] + column);
      const int32_t slot = a.lists.slot(place, key);
      return std::pair(a.cached_keys[slot] + column, a.cached_values[slot] + column);
    };
    attend_query(a, {row, head, place.earlier + 1, place.earlier, operands.outputs[0].dtype},
                 scratch_of_thread(operands, a.heads), entry, [](float*, int, int) {});

    if (head % a.heads.group != 0 || place.slot == 0) return;
    std::copy_n(a.keys[row] + column, a.heads.size, a.cached_keys[place.slot] + column);
    std::copy_n(a.values[row] + column, a.heads.size, a.cached_values[place.slot] + column);
  });
}

}  // namespace

Kernel PackedAttention::bind_cpu(const Operands& bound) const {
  const auto run = [this](const Operands& operands) {
    const PackedOperands<float> a(operands, *this);
    const int64_t tiles = a.query_tiling.count(tile_queries);
    operands.context.pool().for_each(tiles * heads.count, [&](int64_t task) {
      const Tiling::Tile tile = a.query_tiling.tile(task / heads.count, tile_queries);
      const auto attend = tile.rows.size() > few_queries ? attend_tile : attend_one_by_one;
      attend(a, tile, task % heads.count, scratch_of_thread(operands, heads));
    });
  };
  return cpu::widened(bound, run, scratch_bytes(bound, heads));
}

Kernel CachedAttention::bind_cpu(const Operands& bound) const {
  const auto attend = bound.outputs[0].dtype == f32 ? attend_cached<float> : attend_cached<uint16_t>;
  return {[this, attend](const Operands& operands) { attend(operands, *this); }, scratch_bytes(bound, heads)};
}

}  // namespace weft
