// Finds the products beside an activation, and runs the two apart where no kernel joins them.
#include "weft/ops/matmul/activation_matmul.h"

#include "weft/memory/buffer.h"
#include "weft/ops/elementwise/op.h"

namespace weft {

using Formula = Elementwise::Formula;

Kernel ActivationMatmul::bind(const Operands& bound) const {
  if constexpr (WEFT_HAS_CUDA)
    if (auto kernel = bound.context.device().is_cuda() ? cuda::bind_on_hopper(*this, bound) : std::nullopt)
      return *kernel;

  // Backward, the product goes to scratch.
  const auto& in = bound.inputs;
  const TensorView &out = bound.outputs[0], &sums = bound.outputs.back();
  const size_t own_bytes =
      backward ? round_up(out.rows() * out.row_stride().value() * size_of(out.dtype), buffer_alignment) : 0;
  Nested product(std::make_shared<Matmul>(out.dtype), bound.context,
                 {in[Matmul::x], in[Matmul::weight], in[Matmul::bias], {}}, {sums}, bound.settled);
  Nested finish(
      std::make_shared<Elementwise>(Formula{activation, 1, backward ? Combine::multiply : Combine::none, backward}),
      bound.context, {backward ? in[z] : sums, backward ? sums : TensorView()}, {out});
  const auto run = [=, this](const Operands& o) mutable {
    void* made = backward ? o.scratch : o.outputs[1].data;
    product.run({o.inputs[Matmul::x].data, o.inputs[Matmul::weight].data, o.inputs[Matmul::bias].data}, {made},
                o.scratch + own_bytes);
    finish.run({backward ? o.inputs[z].data : made, backward ? made : nullptr}, {o.outputs[0].data},
               o.scratch + own_bytes);
  };
  return {run, own_bytes + std::max(product.scratch_bytes(), finish.scratch_bytes())};
}

bool fuse_activation_in_training(Graph& graph, const Node& node) {
  const auto* op = node.as<Elementwise>();
  if (!op || node.outputs[0].dtype() != bf16) return false;
  const auto [activation, factor, combine, slope] = op->formula;
  const bool has_kernel =
      activation == Activation::relu || activation == Activation::gelu || activation == Activation::gelu_tanh;
  if (!has_kernel || factor != 1 || (combine != Combine::none) != slope) return false;
  const Variable product = node.inputs[slope];
  const auto* matmul = product.producer() ? product.producer()->as<Matmul>() : nullptr;
  if (!matmul || matmul->activation != Activation::none || product.producer()->inputs[Matmul::residual]) return false;
  if (slope && (product.users().size() > 1 || product.is_output() || product.producer()->inputs[Matmul::bias]))
    return false;

  std::vector<Variable> inputs = product.producer()->inputs;
  if (slope) inputs[ActivationMatmul::z] = node.inputs[0];
  const std::vector<Variable> outputs = graph.add(std::make_shared<ActivationMatmul>(activation, slope), inputs);
  graph.replace(node.outputs[0], outputs[0]);
  if (!slope) graph.replace(product, outputs[1]);
  return true;
}

}  // namespace weft
