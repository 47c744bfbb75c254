// The gradients of norms on the GPU, for rows of any width.
#include "weft/ops/norm/gradient.h"
#include "weft/ops/norm/held_row.cuh"
#include "weft/ops/reduce/columns.cuh"

namespace weft {
namespace cuda {
namespace {

template <class T>
struct GradientArguments {
  NormFormula formula;
  Rows<T> x, scale, out_gradient, addend, of_x;
  RowStatistics* statistics;
  int64_t rows;
  int width;
};

template <class P, class T = typename P::Element>
__global__ void __launch_bounds__(most_threads) find_row_gradients(const GradientArguments<T> a) {
  struct Item {
    P x, out_gradient, addend;
  };
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  begin_kernel();
  if (row >= a.rows) return;

  const auto read = [&](int column) {
    return Item{P::load(a.x[row] + column), P::load(a.out_gradient[row] + column),
                load_or<P>(a.addend, row, column, 0)};
  };
  const HeldRow<P, decltype(read)> held(a.width, read);
  const float mean = a.formula.centres() ? held.sum([](const Item& item, int i) { return item.x[i]; }) / a.width : 0;
  float squares = 0, along_mean = 0, along_row = 0;
  held.for_each([&](int column, const Item& item) {
    const P scale = load_or<P>(a.scale, 0, column, 1);
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) {
      const float centred = item.x[i] - mean, g = item.out_gradient[i] * scale[i];
      squares += centred * centred, along_mean += g, along_row += g * centred;
    }
  });
  squares = block_reduce(squares, Sum()), along_mean = block_reduce(along_mean, Sum()),
  along_row = block_reduce(along_row, Sum());
  const auto slopes = a.formula.slopes(squares, along_mean, along_row, a.width);
  held.for_each([&](int column, const Item& item) {
    const P scale = load_or<P>(a.scale, 0, column, 1);
    P::of([&](int i) {
      return slopes.of(item.x[i] - mean, item.out_gradient[i] * scale[i]) + item.addend[i];
    }).store(a.of_x[row] + column);
  });
  if (threadIdx.x == 0) a.statistics[row] = {mean, slopes.gain};
}

/// The terms of the gradients of the scale and of the shift.
template <class P>
struct ParameterTerms {
  GradientArguments<typename P::Element> a;

  __device__ void operator()(int64_t row, int column, float (&sums)[2][P::size]) const {
    const P x = P::load(a.x[row] + column), g = P::load(a.out_gradient[row] + column);
    const RowStatistics statistics = a.statistics[row];
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i)
      sums[0][i] += g[i] * (x[i] - statistics.mean) * statistics.gain, sums[1][i] += g[i];
  }
};

}  // namespace
}  // namespace cuda

Kernel NormGradient::bind_cuda(const Operands& bound) const {
  if (auto kernel = of_parameters ? cuda::bind_one_pass(formula, nullptr, bound) : std::nullopt) return *kernel;
  const int64_t rows = bound.inputs[x].rows(), width = bound.inputs[x].width();
  const cuda::ColumnSums<2> columns(rows, width, bound.context);
  const auto run = [=, this](const Operands& operands) {
    const auto &in = operands.inputs, &out = operands.outputs;
    auto* statistics = reinterpret_cast<RowStatistics*>(operands.scratch + columns.scratch_bytes());
    const bool wide = cuda::fits_packs(width, in[x], in[scale], in[out_gradient], in[addend], out[0]);
    cuda::visit_pack(in[x].dtype, wide, [&]<class P>(P) {
      const cuda::GradientArguments<typename P::Element> arguments{
          formula, in[x], in[scale], in[out_gradient], in[addend], out[0], statistics, rows, static_cast<int>(width)};
      cuda::launch(operands.context, cuda::find_row_gradients<P>,
                   cuda::grid_for(rows, width / P::size, operands.context), arguments);
      if (of_parameters) columns.template launch<P>(operands, cuda::ParameterTerms<P>{arguments}, &out[1]);
    });
  };
  return {run, columns.scratch_bytes() + rows * sizeof(RowStatistics)};
}

}  // namespace weft
