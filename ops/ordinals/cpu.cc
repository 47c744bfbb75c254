// Ordinals on the CPU: one running count, which starts again with each sequence.
#include "weft/ops/ordinals/op.h"

namespace weft {

Kernel Ordinals::bind_cpu(const Operands&) const {
  return {[this](const Operands& operands) {
    const auto tokens = operands.inputs[ids].span<int32_t>(), places = operands.inputs[positions].span<int32_t>();
    const auto out = operands.outputs[0].span<int32_t>();
    int32_t count = 0;
    for (size_t row = 0; row < out.size(); ++row) {
      if (places[row] == 0) count = 0;
      out[row] = tokens[row] == skipped ? 0 : ++count;
    }
  }};
}

}  // namespace weft
