// Rotary embeddings on the CPU. All heads share each sine and cosine.
#include "weft/ops/cpu/widen.h"
#include "weft/ops/rotary/op.h"

namespace weft {

Kernel Rotary::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [this](const Operands& operands) {
    const Rotation<float> rotation(operands, options);
    operands.context.pool().for_each(operands.outputs[0].rows(), [&](int64_t row) {
      for (int64_t pair = 0; pair < options.head_size / 2; ++pair)
        rotation.apply(rotation.turn_of(row, pair), row, pair, 0, rotation.heads);
    });
  });
}

}  // namespace weft
