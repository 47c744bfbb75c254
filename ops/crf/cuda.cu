// A conditional random field on the GPU.
#include "weft/ops/crf/steps.h"
#include "weft/ops/portable/cuda.cuh"

namespace weft {

Kernel CrfDecode::bind_cuda(const Operands& bound) const {
  return bind_steps(*this, bound, chain::decode<cuda::Steps>);
}

Kernel CrfLoss::bind_cuda(const Operands& bound) const {
  return bind_steps(*this, bound, chain::find_loss<cuda::Steps>);
}

Kernel CrfExpectations::bind_cuda(const Operands& bound) const {
  return bind_steps(*this, bound, chain::find_expectations<cuda::Steps>);
}

}  // namespace weft
