// The two ways to run a product of a few rows, given its tiles.
#pragma once

#include "weft/ops/matmul/few_rows.cuh"

namespace weft::cuda::few_rows {

constexpr int most_rows = 64;

/// The kernels of a small model start long before their input exists, and can take their time over the weights.
inline unsigned loading_cycles(int64_t rows, int64_t weights) { return rows <= 8 && weights <= 2'500'000 ? 3000 : 0; }

template <class T, class Shape>
Arguments<T> arguments(const Operands& operands, const ProductFormula& formula) {
  const TensorView &x = operands.inputs[Matmul::x], &weight = operands.inputs[Matmul::weight];
  return {x,
          weight,
          {operands, formula.activation},
          {operands, formula.norm},
          {operands, formula.turned},
          int(x.width()),
          int(ceil_div(weight.rows(), 2 * Shape::pairs)),
          formula.gated,
          parameters_settled(operands),
          Shape::coded ? CodedRows(weight) : CodedRows(),
          loading_cycles(x.rows(), weight.elements())};
}

template <class Shape>
Kernel held(const ProductFormula& formula) {
  return {[=](const Operands& operands) {
    visit_half(operands.inputs[Matmul::x].dtype, [&]<class T>(T) {
      const auto a = arguments<T, Shape>(operands, formula);
      const auto kernel = formula.turned ? multiply_held<T, typename Shape::Turning, true>
                          : formula.norm ? multiply_held<T, Shape, true>
                                         : multiply_held<T, Shape, false>;
      launch(operands.context, kernel,
             {{a.tiles, ceil_div(a.epilogue.rows, Shape::rows)}, Shape::threads, 0, 1, decoding_shared_percent}, a);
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
      const auto kernel = formula.turned ? multiply_streamed<T, typename Shape::Turning, true>
                          : formula.norm ? multiply_streamed<T, Shape, true>
                                         : multiply_streamed<T, Shape, false>;
      launch(operands.context, kernel,
             {{ceil_div(a.tiles, turns), down}, Shape::threads, 0, 1, decoding_shared_percent}, a);
    });
  }};
}

}  // namespace weft::cuda::few_rows
