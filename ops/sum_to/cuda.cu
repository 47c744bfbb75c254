// `sum_to` on the GPU. A block owns one sum.
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/sum_to/op.h"

namespace weft {
namespace cuda {
namespace {

template <class T>
__global__ void add_terms(const __grid_constant__ Places sums, const __grid_constant__ Places terms, const T* x,
                          T* out) {
  x += sums[blockIdx.x];
  begin_kernel();
  float total = 0;
  for (int64_t term = threadIdx.x; term < terms.count; term += blockDim.x) total += static_cast<float>(x[terms[term]]);
  total = block_reduce(total, Sum());
  if (threadIdx.x == 0) out[blockIdx.x] = static_cast<T>(total);
}

void launch_sums(const Operands& operands, const Places& sums, const Places& terms) {
  constexpr int64_t terms_per_thread = 8, most_threads = 1024;
  const int64_t threads = std::min(round_up(terms.count / terms_per_thread + 1, warp_size), most_threads);
  visit_float(operands.inputs[0].dtype, [&]<class T>(T) {
    launch(operands.context, add_terms<T>, {sums.count, threads}, sums, terms,
           static_cast<const T*>(operands.inputs[0].data), static_cast<T*>(operands.outputs[0].data));
  });
}

}  // namespace
}  // namespace cuda

Kernel SumTo::bind_cuda(const Operands& bound) const {
  const Shape &from = bound.inputs[0].shape, &to = bound.outputs[0].shape;
  return {[sums = Places(from, to, false), terms = Places(from, to, true)](const Operands& operands) {
    cuda::launch_sums(operands, sums, terms);
  }};
}

}  // namespace weft
