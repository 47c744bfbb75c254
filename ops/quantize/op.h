// The ops that the quantizing rewrites put into a graph.
#pragma once

#include <optional>

#include "weft/ops/matmul/fused.h"
#include "weft/ops/quantize/codes.h"

namespace weft {

/// Codes the rows of `x`, or of its norm. An int8 scale fits its row's largest element, and an fp8 scale its length.
struct Quantize : DeviceOp<Quantize> {
  explicit Quantize(DType codes) : codes(codes) {}

  std::string name() const override {
    return (norm ? norm->name() + " + " : "") + (codes == fp8_codes ? "to_fp8" : "to_int8");
  }
  /// Its inputs are those of a Norm, without the residual.
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    std::vector<Type> types{coded_type(codes, inputs[Norm::x].shape())};
    if (keeps_normalized) types.push_back(inputs[Norm::x].type());
    return types;
  }
  Layout accepts(int) const override { return Layout::repeated_rows; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  DType codes;
  std::optional<Norm> norm;
  bool keeps_normalized = false;  ///< The norm's result is a second output.
};

/// The fp8::Reach of a coded weight and a float32 bias, which may be absent.
struct FindReach : DeviceOp<FindReach> {
  enum Input { weight, bias };

  std::string name() const override { return "reach"; }
  std::vector<Type> infer(std::span<const Variable>) const override { return {{f32, {2}}}; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// A Matmul or a FusedMatmul whose weight is coded, and in fp8 its `x` too. Its first inputs are that op's. If its last
/// is a Reach, its result is coded as well.
struct QuantizedMatmul : Op {
  QuantizedMatmul(std::shared_ptr<const Op> product, DType codes, DType dtype, bool codes_result = false)
      : product(std::move(product)), codes(codes), dtype(dtype), codes_result(codes_result) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  Layout accepts(int) const override { return Layout::rows; }
  int64_t row_alignment() const override { return codes_result ? 1 : product->row_alignment(); }
  Cost cost(const Operands& operands) const override;
  Kernel bind(const Operands& operands) const override;

  std::shared_ptr<const Op> product;
  DType codes;
  DType dtype;  ///< Of the factors before they were coded.
  bool codes_result;
};

/// The first part of a QuantizedMatmul's general kernel, and never a node: a coded matrix as contiguous floats.
struct Dequantize : DeviceOp<Dequantize> {
  std::string name() const override { return "dequantize"; }
  std::vector<Type> infer(std::span<const Variable>) const override { return {}; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// Its last part: codes contiguous float32 results, with the scales that follow from those of `x`.
struct CodeResults : DeviceOp<CodeResults> {
  enum Input { results, x, reach };

  /// The work on one element.
  struct Job {
    const float* values;
    CodedRows factor, out;
    const fp8::Reach* bound;

    explicit Job(const Operands& operands)
        : values(static_cast<const float*>(operands.inputs[results].data)),
          factor(operands.inputs[x]),
          out(operands.outputs[0]),
          bound(static_cast<const fp8::Reach*>(operands.inputs[reach].data)) {}

    WEFT_HOST_DEVICE void operator()(int64_t index) const {
      const int64_t row = index / out.width;
      const float scale = bound->result_scale(factor.scales[row]);
      out.codes[index] = fp8::encode(values[index] / scale);
      if (index % out.width == 0) out.scales[row] = scale;
    }
  };

  std::string name() const override { return "code_results"; }
  std::vector<Type> infer(std::span<const Variable>) const override { return {}; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// The activations behind which a product's result can be coded.
inline bool keeps_within_reach(Activation activation) {
  return activation == Activation::relu || activation == Activation::gelu || activation == Activation::gelu_tanh;
}

}  // namespace weft

namespace weft::cuda {

// The tuned kernels of a QuantizedMatmul. Each returns nothing for what it cannot do.
std::optional<Kernel> bind_int8_product(const Operands& operands, const ProductFormula& formula);
std::optional<Kernel> bind_fp8_product(const Operands& operands, Activation activation);

}  // namespace weft::cuda
