// Chooses the tiles for a product of a few rows. The limits come from timing whole steps on an H100.
#include "weft/ops/matmul/few_rows.cuh"

namespace weft::cuda {
namespace few_rows {
namespace {

/// Loads in flight need room in L1, and the next kernel needs some shared memory to start beside this one.
constexpr int shared_percent = 25;

template <class T, class Shape>
Arguments<T> arguments(const Operands& operands, const ProductFormula& formula) {
  const TensorView &x = operands.inputs[Matmul::x], &weight = operands.inputs[Matmul::weight];
  return {x,
          weight,
          {operands, formula.activation},
          {operands, formula.norm},
          int(x.width()),
          int(ceil_div(weight.rows(), 2 * Shape::pairs)),
          formula.gated,
          parameters_settled(operands)};
}

template <class Shape>
Kernel held(const ProductFormula& formula) {
  return {[=](const Operands& operands) {
    visit_half(operands.inputs[Matmul::x].dtype, [&]<class T>(T) {
      const auto a = arguments<T, Shape>(operands, formula);
      launch(operands.context, formula.norm ? multiply_held<T, Shape, true> : multiply_held<T, Shape, false>,
             {dim3(a.tiles, ceil_div(a.epilogue.rows, Shape::rows)), Shape::threads, 0, 1, shared_percent}, a);
    });
  }};
}

template <class Shape>
Kernel streamed(const ProductFormula& formula) {
  return {[=](const Operands& operands) {
    visit_half(operands.inputs[Matmul::x].dtype, [&]<class T>(T) {
      const auto a = arguments<T, Shape>(operands, formula);
      const int64_t down = ceil_div(a.epilogue.rows, Shape::rows);
      // As few blocks as need no more turns than all that fit on the GPU would.
      const int64_t turns = ceil_div(a.tiles, ceil_div(Shape::resident * operands.context.gpu().processors, down));
      launch(operands.context, formula.norm ? multiply_streamed<T, Shape, true> : multiply_streamed<T, Shape, false>,
             {dim3(ceil_div(a.tiles, turns), down), Shape::threads, 0, 1, shared_percent}, a);
    });
  }};
}

/// Each 8 or 16 rows read the weights again, so this is for few of them, or for small weights.
Kernel bind_by_depth(const ProductFormula& formula, int64_t rows, int64_t depth, int64_t features) {
  const bool large = features * depth > 8'000'000;
  if (depth <= 512) return held<Tiling<4, 4, 2, 1>>(formula);
  if (depth <= 768) {
    if (rows > 8) return held<Tiling<8, 3, 2, 1>>(formula);
    return features > 1024 ? held<Tiling<4, 6, 2, 1>>(formula) : held<Tiling<4, 6, 1, 1>>(formula);
  }
  if (depth <= 1024) {
    if (rows > 8) return held<Tiling<8, 4, 2, 2>>(formula);
    return large ? held<Tiling<4, 8, 1, 1>>(formula) : held<Tiling<8, 4, 2, 1>>(formula);
  }
  if (depth > 4096 && !formula.norm) return streamed<Tiling<16, 8, 1, 1>>(formula);
  if (depth > 4096 || large) return streamed<Tiling<8, 4, 2, 1>>(formula);
  if (depth <= 1280) return held<Tiling<5, 8, 1, 1>>(formula);
  if (depth <= 2048) return held<Tiling<8, 8, 1, 1>>(formula);
  return depth <= 3072 ? held<Tiling<16, 6, 1, 1>>(formula) : held<Tiling<16, 8, 1, 1>>(formula);
}

}  // namespace
}  // namespace few_rows

std::optional<Kernel> bind_few_rows(const Operands& operands, const ProductFormula& formula) {
  using namespace few_rows;
  const TensorView& weight = operands.inputs[Matmul::weight];
  const int64_t rows = operands.outputs[0].rows(), depth = weight.width(), features = weight.rows();
  if (rows > 64) return std::nullopt;
  // A vocabulary, or a gated MLP. At an odd width cuBLASLt is slow.
  const bool wide = features > 8192 && (depth > 512 || features % 2 != 0);
  if (rows <= 8 || (!wide && rows * weight.elements() <= 40'000'000))
    return bind_by_depth(formula, rows, depth, features);
  if (wide && depth <= 768) return streamed<Tiling<8, 3, 1, 4>>(formula);
  if (wide && depth <= 1024) return streamed<Tiling<8, 4, 1, 4>>(formula);
  if (rows <= 16 && (wide || formula.gated || depth > 6144)) return streamed<Tiling<8, 8, 1, 2>>(formula);
  return std::nullopt;
}

}  // namespace weft::cuda
