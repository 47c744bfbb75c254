// Chooses the attention kernel for a GPU.
#include "weft/ops/attention/at_once.cuh"
#include "weft/ops/attention/by_row.cuh"
#include "weft/ops/attention/few_queries.cuh"
#include "weft/ops/attention/tiled.cuh"

namespace weft {
namespace {

/// Calls `tuned(source)` if tensor cores can take these operands, and otherwise runs the general kernel.
template <template <class> class Source, class Op, class Tuned>
void attend(const Operands& operands, const Op& op, const Tuned& tuned) {
  const auto& in = operands.inputs;
  const TensorView& out = operands.outputs[0];
  cuda::visit_pack(out.dtype, cuda::fits_packs(op.heads.size, in[0], in[1], in[2], out), [&]<class P>(P) {
    const Source<typename P::Element> source{{operands, op}};
    if constexpr (P::size == cuda::tiled::pack)
      if (op.heads.size <= cuda::tiled::widest_head && cuda::capability(operands.context) >= 80) return tuned(source);
    cuda::by_row::attend<P>(source, operands.context);
  });
}

}  // namespace

Kernel PackedAttention::bind_cuda(const Operands& bound) const {
  const auto& settled = bound.settled;
  const bool decodes = settled[AttentionInput::keys] && settled[AttentionInput::values] && settled[key_spans] &&
                       settled[query_spans] && !causal && dropout.rate == 0 && longest == INT32_MAX &&
                       bound.outputs[0].rows() <= cuda::few_queries::most_queries * bound.inputs[key_spans].rows();
  return {[this, decodes](const Operands& operands) {
    attend<cuda::Packed>(operands, *this, [&]<class T>(const cuda::Packed<T>& source) {
      const int64_t key_rows = operands.inputs[AttentionInput::keys].rows();
      if (decodes) {
        cuda::few_queries::attend<T>(source, key_rows, true, operands.context);
      } else if (cuda::tiled::at_once::suits(source, operands.context)) {
        cuda::tiled::at_once::attend<T>(source, operands);
      } else {
        cuda::tiled::attend<T>(source, operands);
      }
    });
  }};
}

Kernel CachedAttention::bind_cuda(const Operands& bound) const {
  const bool settled =
      bound.settled[cached_keys] && bound.settled[cached_values] && bound.settled[table] && bound.settled[places];
  return {[this, settled](const Operands& operands) {
    attend<cuda::Cached>(operands, *this, [&]<class T>(const cuda::Cached<T>& source) {
      cuda::few_queries::attend<T>(source, operands.inputs[cached_keys].rows(), settled, operands.context);
    });
  }};
}

}  // namespace weft
