// Chooses the attention kernel for a GPU.
#include "weft/ops/attention/by_row.cuh"
#include "weft/ops/attention/tiled.cuh"

namespace weft {

Kernel PackedAttention::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const auto& in = operands.inputs;
    const DType dtype = operands.outputs[0].dtype;
    const bool wide = cuda::fits_packs(heads.size, in[0], in[1], in[2], operands.outputs[0]);
    if (wide && dtype != f32 && heads.size <= cuda::tiled::widest_head && cuda::capability(operands.context) >= 80)
      return dtype == f16 ? cuda::tiled::attend<__half>({operands, *this}, operands.context)
                          : cuda::tiled::attend<__nv_bfloat16>({operands, *this}, operands.context);
    cuda::visit_pack(dtype, wide, [&]<class P>(P) {
      cuda::by_row::attend<P>(cuda::by_row::Packed<typename P::Element>{{operands, *this}}, operands.context);
    });
  }};
}

Kernel CachedAttention::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const auto& in = operands.inputs;
    const bool wide = cuda::fits_packs(heads.size, in[0], in[1], in[2], in[cached_keys], operands.outputs[0]);
    const bool settled = operands.settled[cached_keys] && operands.settled[cached_values] && operands.settled[table] &&
                         operands.settled[places];
    cuda::visit_pack(operands.outputs[0].dtype, wide, [&]<class P>(P) {
      cuda::by_row::attend<P>(cuda::by_row::Cached<typename P::Element>{{operands, *this}, settled}, operands.context);
    });
  }};
}

}  // namespace weft
