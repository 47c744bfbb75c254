// Linear attention on the CPU.
#include "weft/ops/portable/cpu.h"
#include "weft/ops/linear_attention/running.h"
#include "weft/ops/linear_attention/steps.h"

namespace weft {

Kernel LinearAttention::bind_cpu(const Operands& bound) const {
  return bind_steps(*this, bound, kernelized::attend<cpu::Steps>);
}

Kernel LinearAttentionGradient::bind_cpu(const Operands& bound) const {
  return bind_steps(*this, bound, kernelized::find_gradients<cpu::Steps>);
}

Kernel StartSums::bind_cpu(const Operands& bound) const {
  return bind_steps(*this, bound, kernelized::start_sums<cpu::Steps>);
}

Kernel RunningAttention::bind_cpu(const Operands& bound) const {
  return bind_steps(*this, bound, kernelized::attend_running<cpu::Steps>);
}

}  // namespace weft
