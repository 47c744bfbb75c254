// Binds a quantized product to a kernel that reads codes, or else to the ordinary one on decoded factors.
#include <algorithm>
#include <utility>

#include "weft/memory/buffer.h"
#include "weft/ops/quantize/op.h"

namespace weft {
namespace {

/// The decoded factors, and results that are yet to be coded, lie in the scratch ahead of the kernels' own.
class DecodedProduct {
 public:
  DecodedProduct(const QuantizedMatmul& op, const Operands& whole) : plain_(whole) {
    for (const int factor : {Matmul::x, Matmul::weight}) {
      if (!is_coded(whole.inputs[factor].dtype)) continue;
      const size_t offset = stand_in(plain_.inputs[factor], op.dtype);
      plain_.settled[factor] = false;
      decodings_.push_back(
          {factor, offset,
           Nested(std::make_shared<Dequantize>(), whole.context, {whole.inputs[factor]}, {plain_.inputs[factor]})});
    }
    if (op.codes_result) {
      results_offset_ = stand_in(plain_.outputs[0], f32);
      plain_.inputs.pop_back(), plain_.settled.pop_back();
      coding_.emplace(std::make_shared<CodeResults>(), whole.context,
                      std::vector{plain_.outputs[0], whole.inputs[Matmul::x], whole.inputs.back()}, whole.outputs);
    }
    product_ = op.product->bind(plain_);
  }

  size_t scratch_bytes() const {
    size_t most = std::max(product_.scratch_bytes, coding_ ? coding_->scratch_bytes() : 0);
    for (const Decoding& decoding : decodings_) most = std::max(most, decoding.kernel.scratch_bytes());
    return stand_in_bytes_ + most;
  }

  void operator()(const Operands& whole) {
    for (size_t i = 0; i < plain_.inputs.size(); ++i) plain_.inputs[i].data = whole.inputs[i].data;
    for (size_t i = 0; i < plain_.outputs.size(); ++i) plain_.outputs[i].data = whole.outputs[i].data;
    plain_.scratch = whole.scratch + stand_in_bytes_;
    for (auto& [factor, offset, kernel] : decodings_) {
      plain_.inputs[factor].data = whole.scratch + offset;
      kernel.run({whole.inputs[factor].data}, {plain_.inputs[factor].data}, plain_.scratch);
    }
    if (coding_) plain_.outputs[0].data = whole.scratch + results_offset_;
    product_.run(plain_);
    if (coding_)
      coding_->run({plain_.outputs[0].data, whole.inputs[Matmul::x].data, whole.inputs.back().data},
                   {whole.outputs[0].data}, plain_.scratch);
  }

 private:
  struct Decoding {
    int factor;
    size_t offset;
    Nested kernel;
  };

  /// Turns a coded operand into one of floats, and returns its place in the scratch.
  size_t stand_in(TensorView& operand, DType dtype) {
    Shape shape = operand.shape;
    shape.back() = CodedRows(operand).width;
    operand = {operand.data, dtype, shape, operand.device};
    return std::exchange(stand_in_bytes_, stand_in_bytes_ + round_up(operand.bytes(), buffer_alignment));
  }

  Operands plain_;
  Kernel product_;
  std::vector<Decoding> decodings_;
  std::optional<Nested> coding_;
  size_t results_offset_ = 0, stand_in_bytes_ = 0;
};

}  // namespace

std::string QuantizedMatmul::name() const {
  return (codes == fp8_codes ? "fp8 " : "int8 ") + product->name() + (codes_result ? " + to_fp8" : "");
}

std::vector<Type> QuantizedMatmul::infer(std::span<const Variable> inputs) const {
  std::vector<Type> types = product->infer(inputs);
  if (codes_result) types[0] = coded_type(codes, types[0].shape);
  return types;
}

Kernel QuantizedMatmul::bind(const Operands& operands) const {
  if constexpr (WEFT_HAS_CUDA) {
    if (operands.context.device().is_cuda() && dtype != f32) {
      const auto* fused = dynamic_cast<const FusedMatmul*>(product.get());
      const ProductFormula formula =
          fused ? fused->formula() : ProductFormula{dynamic_cast<const Matmul&>(*product).activation};
      if (auto kernel = codes == fp8_codes ? cuda::bind_fp8_product(operands, formula.activation)
                                           : cuda::bind_int8_product(operands, formula))
        return *kernel;
    }
  }
  const DecodedProduct decoded(*this, operands);
  return {decoded, decoded.scratch_bytes()};
}

}  // namespace weft
