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

/// Of `count` such matrices, each right behind the one before.
cublasLtMatrixLayoutOpaque_t layout_of(const Blas& blas, const TensorView& view, int32_t count) {
  if (is_column_major(view)) return layout_of(blas, view.transpose(0, 1), count);
  cublasLtMatrixLayoutOpaque_t layout;
  blas.check(blas.cublasLtMatrixLayoutInit_internal(&layout, sizeof layout, data_type(view.dtype), view.width(),
                                                    view.rows(), view.row_stride().value()),
             "describing a matrix");
  if (count == 1) return layout;
  const auto set = [&](cublasLtMatrixLayoutAttribute_t key, auto value) {
    blas.check(blas.cublasLtMatrixLayoutSetAttribute(&layout, key, &value, sizeof value), "describing matrices");
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count);
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, view.rows() * view.row_stride().value());
  return layout;
}

/// One call of cuBLASLt, with as much of the epilogue as it has. The rest follows in a second kernel.
class BlasProduct {
 public:
  /// With a `count`, the operands are the first of so many products.
  BlasProduct(const Operands& operands, Activation activation, int32_t count = 1) : blas_(&operands.context.blas()) {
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
    weight_ = layout_of(*blas_, in[Matmul::weight], count);
    x_ = layout_of(*blas_, in[Matmul::x], count);
    out_ = layout_of(*blas_, out, count);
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

template <class T>
struct AddParts {
  const float* parts;  ///< [count, rows, stride]
  int64_t count, rows, width, stride;
  Rows<T> residual, out;

  __device__ void operator()(int64_t index) const {
    const int64_t row = index / width, column = index % width;
    float sum = 0;
#pragma unroll 8
    for (int64_t part = 0; part < count; ++part) sum += parts[(part * rows + row) * stride + column];
    out[row][column] = static_cast<T>(residual ? sum + static_cast<float>(residual[row][column]) : sum);
  }
};

/// The gradient of a small weight over very many rows has too few tiles to fill the GPU, and cuBLASLt may give all of
/// it to one block. So its depth is cut into equal parts and a short rest, whose products are added in order.
class DeepProduct {
 public:
  static std::optional<Kernel> bind(const Operands& operands, Activation activation) {
    constexpr int64_t tile = 128, least_depth = 1024, least_parts = 8, depth_step = 8;
    const auto& in = operands.inputs;
    const TensorView &x = in[Matmul::x], &residual = in[Matmul::residual], &out = operands.outputs[0];
    if (!is_column_major(x) || !is_column_major(in[Matmul::weight]) || in[Matmul::bias].data ||
        activation != Activation::none || (residual.data && residual.dtype != out.dtype))
      return std::nullopt;
    const int64_t tiles = ceil_div(out.rows(), tile) * ceil_div(out.width(), tile);
    const int64_t parts = std::min(2 * operands.context.gpu().processors / tiles, x.width() / least_depth);
    if (parts < least_parts) return std::nullopt;
    const DeepProduct product(operands, x.width() / parts / depth_step * depth_step);
    return Kernel{product, product.scratch_bytes_};
  }

  void operator()(const Operands& whole) {
    for (Piece& piece : pieces_) {
      aim(piece.operands, whole, piece.first);
      piece.product(piece.operands);
    }
    const TensorView& out = whole.outputs[0];
    cuda::visit_float(out.dtype, [&]<class T>(T) {
      cuda::launch_each(whole.context, out.elements(),
                        AddParts<T>{reinterpret_cast<const float*>(whole.scratch), parts_, out.rows(), out.width(),
                                    stride_, whole.inputs[Matmul::residual], out});
    });
  }

 private:
  /// The equal parts, or the rest.
  struct Piece {
    int64_t first;
    Operands operands;
    BlasProduct product;
  };

  DeepProduct(const Operands& whole, int64_t depth)
      : depth_(depth),
        parts_(ceil_div(whole.inputs[Matmul::x].width(), depth)),
        stride_(round_up(whole.outputs[0].width(), buffer_alignment / sizeof(float))),
        part_bytes_(whole.outputs[0].rows() * stride_ * sizeof(float)) {
    const int64_t total = whole.inputs[Matmul::x].width(), equal = total / depth;
    add_piece(whole, 0, equal, depth);
    if (equal < parts_) add_piece(whole, equal, 1, total % depth);
  }

  void add_piece(const Operands& whole, int64_t first, int32_t count, int64_t depth) {
    const auto cut = [&](int input) { return whole.inputs[input].slice(1, first * depth_, first * depth_ + depth); };
    const TensorView& out = whole.outputs[0];
    const Operands part{whole.context,
                        {cut(Matmul::x), cut(Matmul::weight), {}, {}},
                        {{nullptr, f32, out.shape, out.device, {stride_, 1}}}};
    pieces_.push_back({first, part, BlasProduct(part, Activation::none, count)});
    scratch_bytes_ = std::max(scratch_bytes_, parts_ * part_bytes_ + pieces_.back().product.workspace_bytes());
  }

  /// Gives `part` the addresses of part `index` of `whole`.
  void aim(Operands& part, const Operands& whole, int64_t index) const {
    for (const int input : {Matmul::x, Matmul::weight}) {
      const TensorView& all = whole.inputs[input];
      part.inputs[input].data =
          static_cast<std::byte*>(all.data) + index * depth_ * all.strides[1] * size_of(all.dtype);
    }
    part.outputs[0].data = whole.scratch + index * part_bytes_;
    part.scratch = whole.scratch + parts_ * part_bytes_;
  }

  int64_t depth_, parts_, stride_;
  size_t part_bytes_, scratch_bytes_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace

Kernel Matmul::bind_cuda(const Operands& operands) const {
  if (auto kernel = cuda::bind_tuned_product(operands, {activation})) return *kernel;
  if (auto kernel = DeepProduct::bind(operands, activation)) return *kernel;
  if (auto kernel = bind_ragged(*this, operands)) return *kernel;
  const BlasProduct product(operands, activation);
  return {product, product.workspace_bytes()};
}

}  // namespace weft
