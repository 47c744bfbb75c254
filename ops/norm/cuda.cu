// Norms on the GPU.
#include "weft/ops/norm/held_row.cuh"

namespace weft {
namespace cuda {
namespace {

template <class T>
struct NormArguments {
  NormFormula formula;
  Rows<T> x, scale, shift, residual, out, sums;
  int64_t rows;
  int width;
};

/// With one pack for each thread, the scale and the shift must be settled: they are loaded before the row exists.
template <class P, int Held, bool Adds, class T = typename P::Element>
__global__ void __launch_bounds__(most_threads) normalize(const NormArguments<T> a) {
  // The last rows go first. They are the likeliest to be in L2, and the next kernel starts with the first.
  const int64_t row = int64_t{gridDim.x - 1 - blockIdx.x} * blockDim.y + threadIdx.y;
  P scale, shift;
  const auto load_parameters = [&](int column) {
    scale = load_or<P>(a.scale, 0, column, 1), shift = load_or<P>(a.shift, 0, column, 0);
  };
  release_next_kernel();
  if (Held == 1 && threadIdx.x * P::size < a.width) load_parameters(threadIdx.x * P::size);
  await_inputs();
  if (row >= a.rows) return;

  const auto read = [&](int column) {
    const P x = P::load(a.x[row] + column);
    if (!Adds) return x;
    const P residual = P::load(a.residual[row] + column);
    return P::of([&](int i) { return x[i] + residual[i]; });
  };
  const HeldRow<P, decltype(read), Held> held(a.width, read);
  const RowStatistics statistics = held.statistics(a.formula);
  held.for_each([&](int column, const P& x) {
    if (Held > 1) load_parameters(column);
    normalize_pack(x, statistics, scale, shift).store(a.out[row] + column);
    if (Adds) x.store(a.sums[row] + column);
  });
}

void launch_norm(const Operands& operands, NormFormula formula) {
  const auto& in = operands.inputs;
  const TensorView &x = in[Norm::x], &out = operands.outputs[0];
  const bool wide = fits_packs(x.width(), x, in[Norm::scale], in[Norm::shift], in[Norm::residual], out);
  visit_pack(x.dtype, wide, [&]<class P>(P) {
    const Grid grid = grid_for(x.rows(), x.width() / P::size, operands.context);
    const bool single =
        grid.threads.x * P::size >= x.width() && operands.settled[Norm::scale] && operands.settled[Norm::shift];
    const auto kernel = in[Norm::residual].data ? (single ? normalize<P, 1, true> : normalize<P, held_packs, true>)
                                                : (single ? normalize<P, 1, false> : normalize<P, held_packs, false>);
    launch(operands.context, kernel, grid,
           NormArguments<typename P::Element>{formula, x, in[Norm::scale], in[Norm::shift], in[Norm::residual], out,
                                              operands.outputs.back(), x.rows(), static_cast<int>(x.width())});
  });
}

}  // namespace
}  // namespace cuda

Kernel Norm::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) { cuda::launch_norm(operands, formula); }};
}

}  // namespace weft
