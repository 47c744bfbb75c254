// Attention's gradient on the CPU. A task owns one head of one sequence's keys, with all the queries that meet them.
#include <algorithm>

#include "weft/ops/attention/gradient.h"
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"

namespace weft {
namespace {

// Small enough that Eigen keeps the blocks that it packs on the stack.
constexpr int block_queries = 64, block_keys = 64;

void add_block(const GradientOperands<float>& a, const Pairing& pairing, int head, RowSpan queries, RowSpan keys) {
  const auto of_query = [&](const Rows<float>& rows) {
    return cpu::matrix(rows, queries.begin, queries.size(), a.query_column(head), a.heads.size);
  };
  const auto of_key = [&](const Rows<float>& rows) {
    return cpu::matrix(rows, keys.begin, keys.size(), a.key_column(head), a.heads.size);
  };
  alignas(64) float buffers[2][block_queries * block_keys];
  auto weights = cpu::matrix(buffers[0], queries.size(), keys.size(), block_keys);
  auto slopes = cpu::matrix(buffers[1], queries.size(), keys.size(), block_keys);
  weights.noalias() = a.heads.scale * of_query(a.queries) * of_key(a.keys).transpose();
  slopes.noalias() = of_query(a.out_gradient) * of_key(a.values).transpose();

  const Mask mask = a.mask();
  for (int row = 0; row < queries.size(); ++row) {
    const int query = queries.begin + row, softmax = a.softmax_index(query, head),
              distance = keys.begin - pairing.place(query);
    const int seen = std::clamp(pairing.end_key(query) - keys.begin, 0, keys.size());
    auto weight = cpu::array(&weights(row, 0), seen), slope = cpu::array(&slopes(row, 0), seen);
    for (int key = 0; a.biases && key < seen; ++key) weight[key] += a.bias(head, distance + key);
    weight = (weight - a.log_masses[softmax]).max(cpu::least_exponent).exp();

    alignas(64) float kept[block_keys];
    for (int key = 0; key < seen; ++key) kept[key] = mask ? mask(softmax, keys.begin + key) : 1;
    slope = weight * (cpu::array(kept, seen) * slope - of_query(a.out_gradient).row(row).dot(of_query(a.out).row(row)));
    weight *= cpu::array(kept, seen);
    for (int key = 0; a.of_biases && key < seen; ++key) a.add_to_bias(head, distance + key, slope[key]);
    weights.row(row).tail(keys.size() - seen).setZero();
    slopes.row(row).tail(keys.size() - seen).setZero();
  }
  of_query(a.of_queries).noalias() += a.heads.scale * slopes * of_key(a.keys);
  of_key(a.of_keys).noalias() += a.heads.scale * slopes.transpose() * of_query(a.queries);
  of_key(a.of_values).noalias() += weights.transpose() * of_query(a.out_gradient);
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
