// Chooses the kernels of clustered attention for a GPU.
#include "weft/ops/clustered/gradient_steps.h"
#include "weft/ops/clustered/tuned.h"
#include "weft/ops/portable/cuda.cuh"

namespace weft {

Kernel ClusteredAttention::bind_cuda(const Operands& bound) const {
  if (const auto tuned = clustered::bind_tuned(*this, bound, false)) return *tuned;
  return bind_steps(*this, bound, clustered::attend<cuda::Steps>);
}

// Rounding can change which keys are best, so they are chosen again by the kernels that chose them before.
Kernel ClusteredGradient::bind_cuda(const Operands& bound) const {
  const std::optional<Kernel> tuned = clustered::bind_tuned(*this, bound, true);
  if (!tuned) return bind_steps(*this, bound, clustered::find_gradients<cuda::Steps>);

  const auto given = std::make_shared<Operands>(bound);  // As they are before they are widened.
  const auto run_wide = [this, tuned, given](const Operands& operands) {
    given->scratch = operands.scratch;
    tuned->run(*given);
    clustered::GradientWork work(operands, *this);
    work.has_groups = true;
    clustered::find_gradients(cuda::Steps{operands.context}, work);
  };
  const size_t bytes = std::max(tuned->scratch_bytes, clustered::GradientWork(bound, *this).scratch.bytes());
  const Kernel wide = cpu::widened(bound, run_wide, bytes);
  const auto run = [wide, given](const Operands& operands) {
    given->inputs = operands.inputs;
    wide.run(operands);
  };
  return {run, wide.scratch_bytes};
}

}  // namespace weft
