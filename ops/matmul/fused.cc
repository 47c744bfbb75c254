// Binds a fused product to one kernel, or to those of its parts.
#include "weft/ops/matmul/fused.h"

#include <algorithm>

#include "weft/memory/buffer.h"
#include "weft/ops/matmul/tuned.h"
#include "weft/ops/nested.h"
#include "weft/ops/rotary/op.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

/// Runs the separate ops. What they pass to each other lies at the start of the scratch, and their own scratch follows.
class Parts {
 public:
  Parts(const FusedMatmul& op, const Operands& whole) : keeps_normalized_(op.keeps_normalized) {
    const auto& in = whole.inputs;
    const TensorView &x = in[Matmul::x], &out = whole.outputs[0];
    const auto make_room = [&](int64_t width) {
      void* aligned = reinterpret_cast<void*>(buffer_alignment);  // NOLINT(performance-no-int-to-ptr)
      const TensorView padded{aligned, x.dtype, {x.rows(), round_up(width, op.row_alignment())}, x.device};
      passed_bytes_ += round_up(padded.bytes(), buffer_alignment);
      return padded.slice(1, 0, width);
    };
    using Views = std::vector<TensorView>;
    const TensorView normalized = !op.norm ? x : op.keeps_normalized ? whole.outputs[1] : make_room(x.width());
    if (op.norm)
      norm_.emplace(std::make_shared<Norm>(*op.norm), whole.context,
                    Views{x, in[FusedMatmul::scale], in[FusedMatmul::shift], {}}, Views{normalized},
                    std::vector<bool>{false, whole.settled[FusedMatmul::scale], whole.settled[FusedMatmul::shift]});

    product_offset_ = passed_bytes_;
    // Once the norm is apart, there may be a kernel for the other two.
    const auto gated = op.norm && op.gate ? std::make_shared<FusedMatmul>(op.matmul) : nullptr;
    if (gated) gated->gate = op.gate;
    const bool gates_apart = op.gate && !gated;
    const TensorView product = gates_apart ? make_room(2 * out.width()) : out;
    product_.emplace(gated ? std::shared_ptr<const Op>(gated) : std::make_shared<Matmul>(op.matmul), whole.context,
                     Views{normalized, in[Matmul::weight], in[Matmul::bias], {}}, Views{product},
                     std::vector<bool>{false, whole.settled[Matmul::weight], whole.settled[Matmul::bias]});
    if (gates_apart)
      gate_.emplace(std::make_shared<Elementwise>(*op.gate), whole.context,
                    Views{product.slice(1, 0, out.width()), product.slice(1, out.width(), product.width())},
                    Views{out});
  }

  size_t scratch_bytes() const {
    const auto of = [](const std::optional<Nested>& part) { return part ? part->scratch_bytes() : 0; };
    return passed_bytes_ + std::max({of(norm_), of(product_), of(gate_)});
  }

  void operator()(const Operands& whole) {
    const auto in = [&](int input) { return whole.inputs[input].data; };
    const TensorView& out = whole.outputs[0];
    void* normalized = !norm_ ? in(Matmul::x) : keeps_normalized_ ? whole.outputs[1].data : whole.scratch;
    auto* product = gate_ ? whole.scratch + product_offset_ : static_cast<std::byte*>(out.data);
    std::byte* scratch = whole.scratch + passed_bytes_;
    if (norm_) norm_->run({in(Matmul::x), in(FusedMatmul::scale), in(FusedMatmul::shift)}, {normalized}, scratch);
    if (product_) product_->run({normalized, in(Matmul::weight), in(Matmul::bias)}, {product}, scratch);
    if (gate_) gate_->run({product, product + out.width() * size_of(out.dtype)}, {out.data}, scratch);
  }

 private:
  std::optional<Nested> norm_, product_, gate_;
  bool keeps_normalized_;
  size_t product_offset_ = 0, passed_bytes_ = 0;
};

/// Runs the op without its rotary embedding, and then turns the result where it lies.
Kernel turn_afterwards(const FusedMatmul& op, const Operands& whole) {
  const auto plain = std::make_shared<FusedMatmul>(op);
  plain->turned.reset();
  const TurnedColumns turned = op.turned.value();
  const TensorView columns = whole.outputs[0].slice(1, 0, turned.width);
  Kernel product = plain->bind(whole);
  Nested rotary(std::make_shared<Rotary>(turned.options), whole.context,
                {columns, whole.inputs[FusedMatmul::positions], whole.inputs[FusedMatmul::frequencies]}, {columns},
                {false, whole.settled[FusedMatmul::positions], whole.settled[FusedMatmul::frequencies]});
  const size_t scratch_bytes = std::max(product.scratch_bytes, rotary.scratch_bytes());
  return {
      [plain, product, rotary](const Operands& operands) mutable {
        const auto& in = operands.inputs;
        void* out = operands.outputs[0].data;
        product.run(operands);
        rotary.run({out, in[FusedMatmul::positions].data, in[FusedMatmul::frequencies].data}, {out}, operands.scratch);
      },
      scratch_bytes};
}

}  // namespace

std::string FusedMatmul::name() const {
  return (norm ? norm->name() + " + " : "") + matmul.name() +
         (gate ? fmt::format(" + {} gate", gate->formula.activation) : "") +
         (turned ? " + " + Rotary(turned->options).name() : "");
}

std::vector<Type> FusedMatmul::infer(std::span<const Variable> inputs) const {
  std::vector<Type> types = matmul.infer(inputs);
  if (gate) types[0].shape = types[0].shape.with_width(types[0].shape.width() / 2);
  if (keeps_normalized) types.push_back(inputs[Matmul::x].type());
  return types;
}

ProductFormula FusedMatmul::formula() const {
  return {gate ? gate->formula.activation : matmul.activation, gate.has_value(),
          norm ? std::optional(norm->formula) : std::nullopt, turned};
}

Kernel FusedMatmul::bind(const Operands& operands) const {
  if constexpr (WEFT_HAS_CUDA) {
    if (operands.context.device().is_cuda())
      if (auto kernel = cuda::bind_tuned_product(operands, formula())) return *kernel;
  }
  if (turned) return turn_afterwards(*this, operands);
  const Parts parts(*this, operands);
  return {parts, parts.scratch_bytes()};
}

}  // namespace weft
