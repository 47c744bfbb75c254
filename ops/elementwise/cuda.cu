// Elementwise formulas on the GPU. A thread owns one pack of one row.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/elementwise/op.h"

namespace weft {
namespace cuda {
namespace {

template <class P, class T = typename P::Element>
struct ApplyToPack {
  Elementwise::Formula formula;
  Rows<T> a, b, out;
  int64_t packs_per_row;

  __device__ void operator()(int64_t index) const {
    const int64_t row = index / packs_per_row, column = index % packs_per_row * P::size;
    const P first = P::load(a[row] + column), second = b ? P::load(b[row] + column) : first;
    float values[P::size];
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) values[i] = first[i];
    formula.slope ? activate_all<DeviceMath, true>(formula.activation, values)
                  : activate_all<DeviceMath>(formula.activation, values);
    P::of([&](int i) {
      const float value = formula.factor * values[i];
      return formula.combine == Combine::add        ? value + second[i]
             : formula.combine == Combine::multiply ? value * second[i]
                                                    : value;
    }).store(out[row] + column);
  }
};

}  // namespace

void apply(const Elementwise::Formula& formula, const TensorView& a, const TensorView& b, const TensorView& out,
           const Context& context) {
  visit_pack(out.dtype, fits_packs(out.width(), a, b, out), [&]<class P>(P) {
    launch_each(context, out.elements() / P::size, ApplyToPack<P>{formula, a, b, out, out.width() / P::size});
  });
}

}  // namespace cuda

Kernel Elementwise::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    cuda::apply(formula, operands.inputs[0], operands.inputs[1], operands.outputs[0], operands.context);
  }};
}

}  // namespace weft
