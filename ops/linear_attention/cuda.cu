// Linear attention on the GPU.
#include "weft/ops/linear_attention/running.h"
#include "weft/ops/linear_attention/steps.h"
#include "weft/ops/portable/cuda.cuh"

namespace weft {

Kernel LinearAttention::bind_cuda(const Operands& bound) const {
  return bind_steps(*this, bound, kernelized::attend<cuda::Steps>);
}

Kernel LinearAttentionGradient::bind_cuda(const Operands& bound) const {
  return bind_steps(*this, bound, kernelized::find_gradients<cuda::Steps>);
}

Kernel StartSums::bind_cuda(const Operands& bound) const {
  return bind_steps(*this, bound, kernelized::start_sums<cuda::Steps>);
}

Kernel RunningAttention::bind_cuda(const Operands& bound) const {
  return bind_steps(*this, bound, kernelized::attend_running<cuda::Steps>);
}

}  // namespace weft
