// The costs of the ops that multiply matrices, or that touch only a part of an operand.
#include <algorithm>

#include "weft/ops/attention/operands.h"
#include "weft/ops/indexing/op.h"
#include "weft/ops/loss/op.h"
#include "weft/ops/matmul/activation_matmul.h"
#include "weft/ops/quantize/op.h"
#include "weft/ops/training/op.h"

namespace weft {
namespace {

Cost operator+(const Cost& a, const Cost& b) { return {a.flops + b.flops, a.bytes + b.bytes}; }

Cost product(const TensorView& x, const TensorView& weight) { return {2.0 * x.rows() * weight.elements()}; }
Cost product(const Operands& operands) { return product(operands.inputs[Matmul::x], operands.inputs[Matmul::weight]); }
Cost outer_product(const TensorView& left, const TensorView& right) { return {2.0 * left.elements() * right.width()}; }

template <class Row>
std::vector<Row> read_rows(const Context& context, const TensorView& integers) {
  std::vector<Row> rows(integers.rows());
  context.copy(integers, {rows.data(), i32, integers.shape});
  context.wait();
  return rows;
}

/// Of `products` matrix products over the pairs of a query and a key that it sees.
Cost over_pairs(const Operands& operands, const PackedSettings& settings, int products) {
  const auto queries = read_rows<RowSpan>(operands.context, operands.inputs[PackedAttention::query_spans]);
  const auto keys = read_rows<RowSpan>(operands.context, operands.inputs[PackedAttention::key_spans]);
  double pairs = 0;
  for (size_t i = 0; i < std::min(queries.size(), keys.size()); ++i) {
    const double rows = queries[i].size();
    pairs += rows * keys[i].size() - (settings.causal ? rows * (rows - 1) / 2 : 0);
  }
  return {2 * pairs * products * settings.heads.count * settings.heads.size};
}

}  // namespace

Cost Matmul::cost(const Operands& operands) const { return Op::cost(operands) + product(operands); }
Cost FusedMatmul::cost(const Operands& operands) const { return Op::cost(operands) + product(operands); }
Cost ActivationMatmul::cost(const Operands& operands) const { return Op::cost(operands) + product(operands); }

Cost QuantizedMatmul::cost(const Operands& operands) const {
  const TensorView weight = CodedRows(operands.inputs[Matmul::weight]).view(operands.context.device());
  return Op::cost(operands) + weft::product(operands.inputs[Matmul::x], weight);
}

Cost OuterProduct::cost(const Operands& operands) const {
  return Op::cost(operands) + outer_product(operands.inputs[left], operands.inputs[right]);
}

Cost AccumulateProduct::cost(const Operands& operands) const {
  const TensorView &a = operands.inputs[left], &b = operands.inputs[right];
  return Op::cost(operands) + outer_product(a, b) + Cost{.bytes = 1.0 * a.width() * b.width() * sizeof(float)};
}

Cost Loss::cost(const Operands& operands) const {
  if (!operands.inputs[projection].data) return Op::cost(operands);
  const int products = 1 + (last_output >= of_x) + (last_output >= of_projection);
  return Op::cost(operands) + Cost{products * product(operands.inputs[x], operands.inputs[projection]).flops};
}

Cost PackedAttention::cost(const Operands& operands) const {
  return Op::cost(operands) + over_pairs(operands, *this, 2);
}

Cost AttentionGradient::cost(const Operands& operands) const {
  return Op::cost(operands) + over_pairs(operands, *this, 5);  // The scores again, and four gradients.
}

Cost CachedAttention::cost(const Operands& operands) const {
  double tokens = 0;
  for (const auto& place : read_rows<SlotLists::Place>(operands.context, operands.inputs[places]))
    tokens += place.earlier + 1;
  const TensorView& cache = operands.inputs[cached_keys];
  const double listed_bytes = tokens * (2 * cache.width() * size_of(cache.dtype) + sizeof(int32_t));
  return Op::cost(operands) +
         Cost{4 * tokens * heads.count * heads.size, listed_bytes - distinct_bytes(operands.inputs[table])};
}

Cost Gather::cost(const Operands& operands) const {
  const double written = distinct_bytes(operands.outputs[0]);
  return {.bytes = written + std::min(written, distinct_bytes(operands.inputs[table]))};
}

Cost Scatter::cost(const Operands& operands) const { return {.bytes = 2 * distinct_bytes(operands.inputs[values])}; }

}  // namespace weft
