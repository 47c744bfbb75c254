// Dropout on the GPU. A thread owns one pack of one row.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/dropout/op.h"

namespace weft {
namespace {

template <class P, class T = typename P::Element>
struct DropFromPack {
  DropoutSite site;
  const int32_t* key;
  Rows<T> x, residual, out;
  int64_t packs_per_row;

  __device__ void operator()(int64_t index) const {
    const int64_t row = index / packs_per_row, column = index % packs_per_row * P::size;
    const P values = P::load(x[row] + column), added = residual ? P::load(residual[row] + column) : P{};
    const Mask mask = site.mask(key);
    P::of([&](int i) { return mask(row, column + i) * values[i] + added[i]; }).store(out[row] + column);
  }
};

}  // namespace

Kernel Dropout::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const auto& in = operands.inputs;
    const TensorView& out = operands.outputs[0];
    cuda::visit_pack(out.dtype, cuda::fits_packs(out.width(), in[x], in[residual], out), [&]<class P>(P) {
      cuda::launch_each(operands.context, out.elements() / P::size,
                        DropFromPack<P>{site, static_cast<const int32_t*>(in[key].data), in[x], in[residual], out,
                                        out.width() / P::size});
    });
  }};
}

}  // namespace weft
