// Attention on the CPU. A task owns one head of a tile of queries, and takes the keys a block at a time, rescaling
// what it has summed whenever a higher score turns up.
#include <algorithm>
#include <utility>

#include "weft/ops/attention/operands.h"
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"

namespace weft {
namespace {

using cpu::array;

// Small enough that Eigen keeps the blocks that it packs on the stack.
constexpr int tile_height = 48, block_keys = 128;

/// The softmax of one query, over the scores seen so far.
struct RunningSoftmax {
  float peak = -1e30f, mass = 0;

  /// Turns `count` scores into weights, and returns the factor by which the earlier weights shrink.
  float weigh(float* scores, int count) {
    if (count == 0) return 1;
    auto weights = array(scores, count);
    const float old_peak = std::exchange(peak, std::max(peak, weights.maxCoeff())), decay = std::exp(old_peak - peak);

    weights = (weights - peak).max(cpu::least_exponent).exp();
    mass = mass * decay + weights.sum();
    return decay;
  }

  float normalizer() const { return mass == 0 ? 0 : 1 / mass; }
};

void attend_tile(const PackedOperands<float>& a, const Tiling::Tile& tile, int head) {
  const Pairing pairing = a.pairing(tile.sequence);
  const Mask mask = a.mask();
  const int height = tile.rows.size(), size = a.heads.size, key_column = a.key_column(head);
  const auto queries = cpu::matrix(a.queries, tile.rows.begin, height, a.query_column(head), size);
  auto out = cpu::matrix(a.out, tile.rows.begin, height, a.query_column(head), size);
  out.setZero();

  RunningSoftmax softmax[tile_height];
  alignas(64) float buffer[tile_height * block_keys];
  for (int first = pairing.keys.begin, end = pairing.end_key(tile.rows.end - 1); first < end; first += block_keys) {
    const int count = std::min(block_keys, end - first);
    auto scores = cpu::matrix(buffer, height, count, block_keys);
    scores.noalias() = a.heads.scale * queries * cpu::matrix(a.keys, first, count, key_column, size).transpose();
    for (int row = 0; row < height; ++row) {
      const int query = tile.rows.begin + row, seen = std::clamp(pairing.end_key(query) - first, 0, count);
      for (int key = 0; a.biases && key < seen; ++key)
        scores(row, key) += a.bias(head, first + key - pairing.place(query));
      out.row(row) *= softmax[row].weigh(&scores(row, 0), seen);
      for (int key = 0; mask && key < seen; ++key) scores(row, key) *= mask(a.softmax_index(query, head), first + key);
      scores.row(row).tail(count - seen).setZero();
    }
    out.noalias() += scores * cpu::matrix(a.values, first, count, key_column, size);
  }
  for (int row = 0; row < height; ++row) {
    out.row(row) *= softmax[row].normalizer();
    a.log_masses[a.softmax_index(tile.rows.begin + row, head)] = log_mass(softmax[row].peak, softmax[row].mass);
  }
}

/// `scratch` has room for two heads. The cache keeps its own type, since widening all of it would dwarf the step.
template <class T>
void attend_cached(const CachedOperands<T>& a, int row, int head, float* scratch) {
  const auto [list, earlier, slot] = a.places[row];
  const int size = a.heads.size, column = a.key_column(head);
  const auto entry = [&, list = list, earlier = earlier](const Rows<T>& cached, const Rows<T>& fresh, int key) {
    return array((key < earlier ? cached[a.table[list + key]] : fresh[row]) + column, size);
  };
  auto query = array(scratch, size), sum = array(scratch + size, size);
  query = a.heads.scale * array(a.queries[row] + a.query_column(head), size).template cast<float>();
  sum.setZero();

  RunningSoftmax softmax;
  alignas(64) float scores[block_keys];
  for (int first = 0; first <= earlier; first += block_keys) {
    const int count = std::min(block_keys, earlier + 1 - first);
    for (int i = 0; i < count; ++i)
      scores[i] = (query * entry(a.cached_keys, a.keys, first + i).template cast<float>()).sum() +
                  a.bias(head, first + i - earlier);
    sum *= softmax.weigh(scores, count);
    for (int i = 0; i < count; ++i)
      sum += scores[i] * entry(a.cached_values, a.values, first + i).template cast<float>();
  }
  array(a.out[row] + a.query_column(head), size) = (sum * softmax.normalizer()).template cast<T>();

  if (head % a.heads.group != 0 || slot == 0) return;
  std::copy_n(a.keys[row] + column, size, a.cached_keys[slot] + column);
  std::copy_n(a.values[row] + column, size, a.cached_values[slot] + column);
}

}  // namespace

Kernel PackedAttention::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const PackedOperands<float> a(operands, *this);
    operands.context.pool().for_each(int64_t{a.query_tiling.count(tile_height)} * heads.count, [&](int64_t task) {
      const Tiling::Tile tile = a.query_tiling.tile(task / heads.count, tile_height);
      if (tile.rows.size() > 0) attend_tile(a, tile, task % heads.count);
    });
  });
}

Kernel CachedAttention::bind_cpu(const Operands& bound) const {
  const int64_t floats_per_thread = round_up(2 * heads.size, 64);
  const auto run = [this, floats_per_thread](const Operands& operands) {
    ThreadPool& pool = operands.context.pool();
    cpu::visit_float(operands.outputs[0].dtype, [&]<class T>(T) {
      const CachedOperands<T> a(operands, *this);
      pool.for_each(int64_t{a.rows} * heads.count, [&](int64_t task) {
        auto* scratch = reinterpret_cast<float*>(operands.scratch) + pool.current_thread() * floats_per_thread;
        attend_cached(a, task / heads.count, task % heads.count, scratch);
      });
    });
  };
  return {run, bound.context.pool().size() * floats_per_thread * sizeof(float)};
}

}  // namespace weft
