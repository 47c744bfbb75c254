// Matrix products of any shape, through cuBLASLt. It is column-major, so it computes out^T = weight x^T.
#include <bit>

#include "weft/memory/buffer.h"
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/matmul/tuned.h"
#include "weft/runtime/cuda_libraries.h"
#include "weft/runtime/error.h"

namespace weft {
namespace {

constexpr size_t most_workspace_bytes = 4 << 20;

cudaDataType data_type(DType dtype) { return dtype == f16 ? CUDA_R_16F : dtype == bf16 ? CUDA_R_16BF : CUDA_R_32F; }

uint32_t alignment_of(const TensorView& view) {
  return 1u << std::countr_zero(reinterpret_cast<uintptr_t>(view.data) | buffer_alignment);
}

cublasLtMatrixLayoutOpaque_t layout_of(const Blas& blas, const TensorView& view) {
  if (is_column_major(view)) return layout_of(blas, view.transpose(0, 1));
  cublasLtMatrixLayoutOpaque_t layout;
  blas.check(blas.cublasLtMatrixLayoutInit_internal(&layout, sizeof layout, data_type(view.dtype), view.width(),
                                                    view.rows(), view.row_stride().value()),
             "describing a matrix");
  return layout;
}

/// One call of cuBLASLt, with as much of the epilogue as it has. The rest follows in a second kernel.
class BlasProduct {
 public:
  BlasProduct(const Operands& operands, Activation activation) : blas_(&operands.context.blas()) {
    const auto& in = operands.inputs;
    const TensorView &bias = in[Matmul::bias], &residual = in[Matmul::residual], &out = operands.outputs[0];
    // Its GELU is the tanh form, and it adds the residual before an activation, not after.
    const bool fused = !residual.data && out.dtype != f32 && cuda::fits_packs(out.width(), in[Matmul::x], out) &&
                       cuda::rows_aligned(in[Matmul::weight]) &&
                       (activation == Activation::relu || activation == Activation::gelu_tanh);
    adds_residual_ = residual.data && activation == Activation::none && residual.row_stride() == out.row_stride();
    rest_ = {fused ? Activation::none : activation, 1, residual.data && !adds_residual_ ? Combine::add : Combine::none};

    uint32_t epilogue = !fused                           ? CUBLASLT_EPILOGUE_DEFAULT
                        : activation == Activation::relu ? CUBLASLT_EPILOGUE_RELU
                                                         : CUBLASLT_EPILOGUE_GELU;
    if (bias.data) epilogue = (fused ? epilogue : 0) | CUBLASLT_EPILOGUE_BIAS;
    blas_->check(blas_->cublasLtMatmulDescInit_internal(&product_, sizeof product_, CUBLAS_COMPUTE_32F, CUDA_R_32F),
                 "describing a product");
    set(CUBLASLT_MATMUL_DESC_TRANSA, is_column_major(in[Matmul::weight]) ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_TRANSB, is_column_major(in[Matmul::x]) ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data);
    weight_ = layout_of(*blas_, in[Matmul::weight]);
    x_ = layout_of(*blas_, in[Matmul::x]);
    out_ = layout_of(*blas_, out);
    choose_algorithm(operands);
  }

  size_t workspace_bytes() const { return choice_.workspaceSize; }

  void operator()(const Operands& operands) {
    const auto& in = operands.inputs;
    const TensorView& out = operands.outputs[0];
    const float one = 1, residual_weight = adds_residual_;
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, in[Matmul::bias].data);
    blas_->check(blas_->cublasLtMatmul(blas_->handle, &product_, &one, in[Matmul::weight].data, &weight_,
                                       in[Matmul::x].data, &x_, &residual_weight,
                                       adds_residual_ ? in[Matmul::residual].data : out.data, &out_, out.data, &out_,
                                       &choice_.algo, operands.scratch, workspace_bytes(), operands.context.stream()),
                 "multiplying");
    if (rest_ != Elementwise::Formula{}) cuda::apply(rest_, out, in[Matmul::residual], out, operands.context);
  }

 private:
  template <class Value>
  void set(cublasLtMatmulDescAttributes_t key, Value value) {
    blas_->check(blas_->cublasLtMatmulDescSetAttribute(&product_, key, &value, sizeof value), "describing a product");
  }

  /// Takes the heuristic's first choice. Timing the others would make results differ from run to run.
  void choose_algorithm(const Operands& operands) {
    cublasLtMatmulPreferenceOpaque_t wishes;
    blas_->check(blas_->cublasLtMatmulPreferenceInit_internal(&wishes, sizeof wishes), "choosing a kernel");
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t key, auto value) {
      blas_->check(blas_->cublasLtMatmulPreferenceSetAttribute(&wishes, key, &value, sizeof value),
                   "choosing a kernel");
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace_bytes);
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(operands.inputs[Matmul::weight]));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(operands.inputs[Matmul::x]));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
         alignment_of(adds_residual_ ? operands.inputs[Matmul::residual] : operands.outputs[0]));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(operands.outputs[0]));
    int found = 0;
    blas_->check(blas_->cublasLtMatmulAlgoGetHeuristic(blas_->handle, &product_, &weight_, &x_, &out_, &out_, &wishes,
                                                       1, &choice_, &found),
                 "choosing a kernel");
    if (found == 0) throw Error("matmul: cuBLASLt has no kernel for " + to_string(operands.outputs[0].shape));
  }

  const Blas* blas_;
  bool adds_residual_;
  Elementwise::Formula rest_;
  cublasLtMatmulDescOpaque_t product_;
  cublasLtMatrixLayoutOpaque_t weight_, x_, out_;
  cublasLtMatmulHeuristicResult_t choice_;
};

}  // namespace

Kernel Matmul::bind_cuda(const Operands& operands) const {
  if (auto kernel = cuda::bind_tuned_product(operands, {activation})) return *kernel;
  if (auto kernel = bind_ragged(*this, operands)) return *kernel;
  const BlasProduct product(operands, activation);
  return {product, product.workspace_bytes()};
}

}  // namespace weft
