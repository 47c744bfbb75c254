// Graph attention on the CPU. A task owns some targets, or in the gradient's last pass some sources.
#include <cmath>
#include <numeric>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/graph_attention/edges.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

constexpr int64_t nodes_per_task = 32;
constexpr int32_t prefetch_distance = 6;  // Edges: their rows lie anywhere in memory.

template <class Body>
void for_each_head(const Operands& operands, int32_t nodes, int heads, const Body& body) {
  operands.context.pool().for_ranges(nodes, nodes_per_task, [&](int64_t begin, int64_t end) {
    for (int32_t node = begin; node < end; ++node)
      for (int head = 0; head < heads; ++head) body(node, head);
  });
}

/// Writes the softmax over `list` to its slots in `weights`.
void softmax(const Edges& edges, const Incoming& list, int head, float* weights) {
  float largest = -INFINITY;
  for (int32_t k = 0; k < list.count; ++k)
    if (const Edge edge = list[k]; edge.other >= 0)
      largest = std::max(largest, weights[edge.slot] = edges.logit(list, edge.other, head));
  double sum = 0;
  for (int32_t k = 0; k < list.count; ++k) {
    const Edge edge = list[k];
    float& weight = weights[edge.slot];
    sum += weight = edge.other < 0 ? 0 : std::exp(std::max(weight - largest, cpu::least_exponent));
  }
  for (int32_t k = 0; k < list.count && sum != 0; ++k) weights[list.slot(k)] /= static_cast<float>(sum);
}

/// `out` becomes the weighted sum of `size` columns of the rows in `list`, from `column` on.
template <class List>
void weighted_sum(const List& list, const float* weights, Rows<float> rows, int64_t column, int64_t size, float* out) {
  constexpr int64_t floats_per_line = 16;
  auto sum = cpu::array(out + column, size);
  sum = 0;
  for (int32_t k = 0; k < list.count; ++k) {
    if (const int32_t ahead = k + prefetch_distance < list.count ? list[k + prefetch_distance].other : -1; ahead >= 0)
      for (int64_t i = 0; i < size; i += floats_per_line) __builtin_prefetch(rows[ahead] + column + i);
    if (const Edge edge = list[k]; edge.other >= 0)
      sum += weights[edge.slot] * cpu::array(rows[edge.other] + column, size);
  }
}

/// A counting sort, which keeps the order of the slots.
void sort_by_source(const Edges& edges, const EdgeArrays& arrays) {
  std::fill_n(arrays.starts, edges.nodes + 1, 0);
  for (int64_t slot = 0; slot < edges.slots; ++slot)
    if (const int32_t source = arrays.source_of[slot]; source >= 0) ++arrays.starts[source];
  std::partial_sum(arrays.starts, arrays.starts + edges.nodes + 1, arrays.starts);
  for (int32_t slot = edges.slots - 1; slot >= 0; --slot)
    if (const int32_t source = arrays.source_of[slot]; source >= 0) arrays.sorted_slots[--arrays.starts[source]] = slot;
}

}  // namespace

void Edges::validate() const {
  for (int32_t target = 0; target < targets; ++target)
    if (const int32_t begin = begins_[target], end = ends_[target]; begin < 0 || begin > end || end > listed)
      fail("graph_attention: target {} has the edges from {} to {}, which are not among the list's", target, begin,
           end);
  for (const int32_t source : std::span(sources_, listed))
    if (source < 0 || source >= nodes) fail("graph_attention: an edge comes from row {}, which is no node's", source);
}

Kernel GraphAttention::bind_cpu(const Operands& bound) const {
  const auto run = [this](const Operands& operands) {
    const Edges edges(*this, operands);
    edges.validate();
    const Mask mask = edges.mask();
    const Rows<float> in = operands.inputs[values], out = operands.outputs[0];
    for_each_head(operands, edges.targets, edges.heads, [&](int32_t target, int head) {
      const Incoming list = edges.list(target);
      float* const weights = reinterpret_cast<float*>(operands.scratch) + head * edges.slots;
      softmax(edges, list, head, weights);
      for (int32_t k = 0; mask && k < list.count; ++k) weights[list.slot(k)] *= mask(target, k * edges.heads + head);
      weighted_sum(list, weights, in, head * edges.head_size, edges.head_size, out[target]);
    });
  };
  const Edges edges(*this, bound);
  return cpu::widened(bound, run, edges.heads * edges.slots * sizeof(float));
}

Kernel GraphAttentionGradient::bind_cpu(const Operands& bound) const {
  const auto run = [this](const Operands& operands) {
    const Edges edges(*this, operands);
    edges.validate();
    const EdgeArrays arrays(edges, operands.scratch);
    const Mask mask = edges.mask();
    const int64_t size = edges.head_size;
    const Rows<float> in = operands.inputs[values], given = operands.inputs[out_gradient],
                      of_values = operands.outputs[values], of_scores = operands.outputs[scores];
    std::fill_n(arrays.source_of, edges.slots, -1);
    std::ranges::fill(operands.outputs[scores].span<float>(), 0);

    for_each_head(operands, edges.targets, edges.heads, [&](int32_t target, int head) {
      const Incoming list = edges.list(target);
      float *const weights = arrays.weights + head * edges.slots, *const slopes = arrays.slopes + head * edges.slots;
      softmax(edges, list, head, weights);
      double mean = 0;
      for (int32_t k = 0; k < list.count; ++k) {
        const Edge edge = list[k];
        if (edge.other < 0) continue;
        const auto products =
            cpu::array(given[target] + head * size, size) * cpu::array(in[edge.other] + head * size, size);
        slopes[edge.slot] = mask(target, k * edges.heads + head) * products.sum();
        mean += weights[edge.slot] * slopes[edge.slot];
      }
      for (int32_t k = 0; k < list.count; ++k) {
        const auto [slot, source] = list[k];
        if (source < 0) continue;
        slopes[slot] = weights[slot] * (slopes[slot] - mean) * edges.slope(list, source, head);
        weights[slot] *= mask(target, k * edges.heads + head);
        of_scores[list.own_row][edges.heads + head] += slopes[slot];
        arrays.source_of[slot] = source, arrays.target_of[slot] = target;
      }
    });

    sort_by_source(edges, arrays);
    for_each_head(operands, edges.nodes, edges.heads, [&](int32_t node, int head) {
      const Outgoing::List list = arrays.outgoing().list(node);
      weighted_sum(list, arrays.weights + head * edges.slots, given, head * size, size, of_values[node]);
      for (int32_t k = 0; k < list.count; ++k)
        of_scores[node][head] += arrays.slopes[head * edges.slots + list[k].slot];
    });
  };
  return cpu::widened(bound, run, EdgeArrays::bytes({*this, bound}));
}

}  // namespace weft
