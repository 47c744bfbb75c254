// Sums of rows on the CPU. A task owns some columns.
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/reduce/op.h"

namespace weft {

Kernel SumRows::bind_cpu(const Operands& bound) const {
  return cpu::widened(bound, [](const Operands& operands) {
    const Rows<float> x = operands.inputs[0], out = operands.outputs[0];
    const int64_t rows = operands.inputs[0].rows();
    operands.context.pool().for_ranges(
        operands.inputs[0].width(), cpu::columns_per_task, [&](int64_t begin, int64_t end) {
          double wide[cpu::columns_per_task] = {};  // One running sum over many rows would lose digits in float32.
          auto sums = cpu::array(wide, end - begin);
          for (int64_t row = 0; row < rows; ++row) sums += cpu::array(x[row] + begin, end - begin).cast<double>();
          cpu::array(out.data + begin, end - begin) = sums.cast<float>();
        });
  });
}

}  // namespace weft
