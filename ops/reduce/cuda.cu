// Sums of rows on the GPU.
#include "weft/ops/reduce/columns.cuh"
#include "weft/ops/reduce/op.h"

namespace weft {
namespace {

template <class P>
struct Elements {
  Rows<typename P::Element> x;

  __device__ void operator()(int64_t row, int column, float (&sums)[1][P::size]) const {
    const P pack = P::load(x[row] + column);
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) sums[0][i] += pack[i];
  }
};

struct Vectors {
  cuda::Slices each[3];
};

/// A block owns a warp's width of columns of one vector, and each of its warps every eighth slice.
template <class T>
__global__ void __launch_bounds__(cuda::column_warps* cuda::warp_size) add_up(const __grid_constant__ Vectors vectors) {
  cuda::begin_kernel();
  const cuda::Slices& slices = vectors.each[blockIdx.y];
  const int count = slices.count, width = slices.width;
  constexpr int depth = 20;  // Loads in flight: enough for a slice from each processor.
  const int stripe = blockIdx.x * cuda::warp_size, column = stripe + threadIdx.x;
  float sum[1] = {};
  for (int first = threadIdx.y; column < width && first < count; first += depth * cuda::column_warps) {
    float terms[depth];
    WEFT_UNROLL
    for (int i = 0, slice = first; i < depth; ++i, slice += cuda::column_warps)
      terms[i] = slice < count ? slices.sums[int64_t{slice} * width + column] : 0;
    for (const float term : terms) sum[0] += term;
  }
  cuda::merge_warps(sum, [&](int at, float total) {
    if (stripe + at < width) static_cast<T*>(slices.out)[stripe + at] = static_cast<T>(total);
  });
}

}  // namespace

void cuda::add_slices(const Context& context, DType dtype, std::span<const Slices> vectors) {
  Vectors list{};
  std::ranges::copy(vectors, list.each);
  const Extent blocks(ceil_div(std::ranges::max(vectors, {}, &Slices::width).width, warp_size), vectors.size());
  visit_float(dtype, [&]<class T>(T) { launch(context, add_up<T>, {blocks, {warp_size, column_warps}}, list); });
}

Kernel SumRows::bind_cuda(const Operands& bound) const {
  const cuda::ColumnSums<1> columns(bound.inputs[0].rows(), bound.inputs[0].width(), bound.context);
  const auto run = [columns](const Operands& operands) {
    const TensorView& x = operands.inputs[0];
    cuda::visit_pack(x.dtype, cuda::fits_packs(x.width(), x), [&]<class P>(P) {
      columns.template launch<P>(operands, Elements<P>{x}, operands.outputs.data());
    });
  };
  return {run, columns.scratch_bytes()};
}

}  // namespace weft
