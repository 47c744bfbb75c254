// A conditional random field on the CPU.
#include "weft/ops/portable/cpu.h"
#include "weft/ops/crf/steps.h"

namespace weft {

Kernel CrfDecode::bind_cpu(const Operands& bound) const { return bind_steps(*this, bound, chain::decode<cpu::Steps>); }

Kernel CrfLoss::bind_cpu(const Operands& bound) const { return bind_steps(*this, bound, chain::find_loss<cpu::Steps>); }

Kernel CrfExpectations::bind_cpu(const Operands& bound) const {
  return bind_steps(*this, bound, chain::find_expectations<cpu::Steps>);
}

}  // namespace weft
