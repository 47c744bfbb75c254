// Attention's gradient on the CPU. A task owns one head of one sequence's keys, with all the queries that meet them.
#include <algorithm>

#include "weft/ops/attention/gradient.h"
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/kernels.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/matmul/kernels.h"

namespace weft {
namespace {

using cpu::Strided;

constexpr int block_queries = 64, block_keys = 64;

void add_block(const GradientOperands<float>& a, const Pairing& pairing, int head, RowSpan queries, RowSpan keys) {
  const auto& kernels = dispatched<cpu::RowKernels>();
  const int height = queries.size(), width = keys.size(), size = a.heads.size;
  const auto of_query = [&](const Rows<float>& rows) { return rows[queries.begin] + a.query_column(head); };
  const auto of_key = [&](const Rows<float>& rows) { return rows[keys.begin] + a.key_column(head); };
  const Strided q{of_query(a.queries), a.queries.stride}, g{of_query(a.out_gradient), a.out_gradient.stride};
  const Strided k{of_key(a.keys), a.keys.stride}, v{of_key(a.values), a.values.stride};
  alignas(64) float weights[block_queries * block_keys] = {}, slopes[block_queries * block_keys] = {};
  cpu::add_product(q, k.transposed(), height, width, size, weights, block_keys, a.heads.scale);
  cpu::add_product(g, v.transposed(), height, width, size, slopes, block_keys);

  const Mask mask = a.mask();
  for (int row = 0; row < height; ++row) {
    const int query = queries.begin + row, softmax = a.softmax_index(query, head),
              distance = keys.begin - pairing.place(query);
    const int seen = std::clamp(pairing.end_key(query) - keys.begin, 0, width);
    float *weight = weights + row * block_keys, *slope = slopes + row * block_keys;
    for (int key = 0; a.biases && key < seen; ++key) weight[key] += a.bias(head, distance + key);
    kernels.exponentiate(weight, a.log_masses[softmax], weight, seen);

    const void* out = a.out[query] + a.query_column(head);
    float baseline = 0;
    kernels.dots(a.out_gradient[query] + a.query_column(head), &out, f32, 1, size, &baseline);
    if (mask) kernels.drop_along_row(mask, softmax, keys.begin, slope, slope, seen);
    cpu::array(slope, seen) = cpu::array(weight, seen) * (cpu::array(slope, seen) - baseline);
    if (mask) kernels.drop_along_row(mask, softmax, keys.begin, weight, weight, seen);
    for (int key = 0; a.of_biases && key < seen; ++key) a.add_to_bias(head, distance + key, slope[key]);
    kernels.apply({.factor = a.heads.scale}, slope, nullptr, slope, seen);
    std::fill(weight + seen, weight + width, 0.f);
    std::fill(slope + seen, slope + width, 0.f);
  }
  cpu::add_product({slopes, block_keys}, k, height, size, width, of_query(a.of_queries), a.of_queries.stride);
  cpu::add_product({slopes, 1, block_keys}, q, width, size, height, of_key(a.of_keys), a.of_keys.stride);
  cpu::add_product({weights, 1, block_keys}, g, width, size, height, of_key(a.of_values), a.of_values.stride);
}

void find_gradients(const GradientOperands<float>& a, int sequence, int first_head) {
  const auto clear = [&](const Rows<float>& rows, const Tiling& tiling, int column) {
    cpu::matrix(rows, tiling.span(sequence).begin, tiling.span(sequence).size(), column, a.heads.size).setZero();
  };
  clear(a.of_keys, a.key_tiling, a.key_column(first_head));
  clear(a.of_values, a.key_tiling, a.key_column(first_head));
  const Pairing pairing = a.pairing(sequence);
  for (int head = first_head; head < first_head + a.heads.group; ++head) {
    clear(a.of_queries, a.query_tiling, a.query_column(head));
    for (int query = pairing.queries.begin; query < pairing.queries.end; query += block_queries) {
      const RowSpan queries{query, std::min(query + block_queries, pairing.queries.end)};
      for (int key = pairing.keys.begin, end = pairing.end_key(queries.end - 1); key < end; key += block_keys)
        add_block(a, pairing, head, queries, {key, std::min(key + block_keys, end)});
    }
  }
}

}  // namespace

Kernel AttentionGradient::bind_cpu(const Operands& bound) const {
  const auto run = [this](const Operands& operands) {
    const GradientOperands<float> a(operands, *this);
    const int key_heads = heads.count / heads.group;
    std::fill_n(a.bias_sums, a.bias_count, 0);
    operands.context.pool().for_each((a.query_tiling.sequences() + 1) * int64_t{key_heads}, [&](int64_t task) {
      find_gradients(a, task / key_heads, task % key_heads * heads.group);
    });
    for (int index = 0; index < a.bias_count; ++index) a.finish_bias(index);
  };
  return cpu::widened(bound, run, of_bias ? bound.outputs.back().elements() * sizeof(int64_t) : 0);
}

}  // namespace weft
