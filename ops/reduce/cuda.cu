// Sums of rows on the GPU.
#include "weft/ops/reduce/columns.cuh"
#include "weft/ops/reduce/op.h"

namespace weft {
namespace {

template <class P>
struct Elements {
  Rows<typename P::Element> x;

  __device__ void operator()(int64_t row, int column, float (&sums)[1][P::size]) const {
    const P pack = P::load(x[row] + column);
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) sums[0][i] += pack[i];
  }
};

}  // namespace

Kernel SumRows::bind_cuda(const Operands& bound) const {
  const cuda::ColumnSums<1> columns(bound.inputs[0].rows(), bound.inputs[0].width(), bound.context);
  const auto run = [columns](const Operands& operands) {
    const TensorView& x = operands.inputs[0];
    cuda::visit_pack(x.dtype, cuda::fits_packs(x.width(), x), [&]<class P>(P) {
      columns.template launch<P>(operands, Elements<P>{x}, operands.outputs.data());
    });
  };
  return {run, columns.scratch_bytes()};
}

}  // namespace weft
