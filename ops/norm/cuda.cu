// Norms on the GPU. The threads along x own one row, and hold it in registers, so it is read once and written once.
// What a very wide row has beyond that is read again in each pass.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/norm/op.h"

namespace weft {
namespace cuda {
namespace {

constexpr int held_packs = 4, most_threads = 512, warps_per_block = 4;

template <class T>
struct NormArguments {
  NormFormula formula;
  Rows<T> x, scale, shift, residual, out, sums;
  int64_t rows;
  int width;
};

template <class P, class T = typename P::Element>
__global__ void __launch_bounds__(most_threads) normalize(const NormArguments<T> a) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int first = threadIdx.x * P::size, step = blockDim.x * P::size;
  release_next_kernel();
  if (blockIdx.x == 0 && first < a.width) {
    if (a.scale) prefetch(a.scale.data + first);
    if (a.shift) prefetch(a.shift.data + first);
  }
  await_inputs();
  if (row >= a.rows) return;

  const auto read = [&](int column) {
    const P x = P::load(a.x[row] + column);
    if (!a.residual) return x;
    const P residual = P::load(a.residual[row] + column);
    return P::of([&](int i) { return x[i] + residual[i]; });
  };
  P held[held_packs];
  WEFT_UNROLL
  for (int h = 0; h < held_packs; ++h)
    if (first + h * step < a.width) held[h] = read(first + h * step);
  const auto for_each_pack = [&](auto body) {
    WEFT_UNROLL
    for (int h = 0; h < held_packs; ++h)
      if (first + h * step < a.width) body(first + h * step, held[h]);
    for (int column = first + held_packs * step; column < a.width; column += step) body(column, read(column));
  };
  const auto row_sum = [&](auto term) {
    float sum = 0;
    for_each_pack([&](int, const P& x) {
      WEFT_UNROLL
      for (int i = 0; i < P::size; ++i) sum += term(x[i]);
    });
    return block_reduce(sum, Sum());
  };

  const float mean = a.formula.centres() ? row_sum([](float x) { return x; }) / a.width : 0;
  const float gain = a.formula.gain(row_sum([&](float x) { return (x - mean) * (x - mean); }), a.width);
  for_each_pack([&](int column, const P& x) {
    const P scale = a.scale ? P::load(a.scale.data + column) : P::of([](int) { return 1.f; });
    const P shift = a.shift ? P::load(a.shift.data + column) : P::of([](int) { return 0.f; });
    P::of([&](int i) { return (x[i] - mean) * gain * scale[i] + shift[i]; }).store(a.out[row] + column);
    if (a.residual) x.store(a.sums[row] + column);
  });
}

/// Few rows are bound by latency, so each thread takes one pack. Many are bound by memory, so each takes all it can.
Grid grid_for(int64_t rows, int64_t packs, const Context& context) {
  const bool few = rows <= 4 * context.gpu().processors;
  const unsigned threads = std::min<int64_t>(round_up(ceil_div(packs, few ? 1 : held_packs), warp_size), most_threads);
  const unsigned rows_per_block = threads == warp_size ? warps_per_block : 1;
  return {static_cast<unsigned>(ceil_div(rows, rows_per_block)), {threads, rows_per_block}};
}

void launch_norm(const Operands& operands, NormFormula formula) {
  const auto& in = operands.inputs;
  const TensorView &x = in[Norm::x], &out = operands.outputs[0];
  const bool wide = fits_packs(x.width(), x, in[Norm::scale], in[Norm::shift], in[Norm::residual], out);
  visit_pack(x.dtype, wide, [&]<class P>(P) {
    launch(operands.context, normalize<P>, grid_for(x.rows(), x.width() / P::size, operands.context),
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
