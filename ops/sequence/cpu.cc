// Packing and pooling on the CPU.
#include <numeric>

#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/sequence/op.h"

namespace weft {

Kernel PackSequences::bind_cpu(const Operands&) const {
  return {[this](const Operands& operands) {
    const Packing packing(operands, length);
    std::fill_n(packing.positions, packing.tokens, 0);
    int64_t before = 0;
    for (int sequence = 0; sequence < packing.count; before += packing.length(sequence++)) {
      packing.place(sequence, before);
      const RowSpan span = packing.spans[sequence];
      std::iota(packing.positions + span.begin, packing.positions + span.end, 0);
    }
  }};
}

Kernel Pool::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const Rows<float> rows = operands.inputs[x], out = operands.outputs[0];
    const int64_t width = operands.outputs[0].width();
    operands.context.pool().for_each(operands.outputs[0].rows(), [&](int64_t sequence) {
      const RowSpan span = static_cast<const RowSpan*>(operands.inputs[spans].data)[sequence];
      auto result = cpu::array(out[sequence], width);
      result.setConstant(pooling == Pooling::max && span.size() ? -INFINITY : 0);
      for (int32_t row = span.begin; row < span.end; ++row) {
        const auto values = cpu::array(rows[row], width);
        if (pooling == Pooling::max) {
          result = (result > values || result.isNaN()).select(result, values);
        } else {
          result += values;
        }
      }
      result *= pooling_factor(pooling, span.size());
    });
  });
}

Kernel PoolGradient::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const Unpooling<float> unpool(operands, pooling);
    operands.context.fill(unpool.of_x.data, std::byte{0}, operands.outputs[0].bytes());
    operands.context.pool().for_ranges(operands.inputs[pooled].elements(), unpool.width,
                                       [&](int64_t begin, int64_t end) {
                                         for (int64_t index = begin; index < end; ++index) unpool(index);
                                       });
  });
}

}  // namespace weft
