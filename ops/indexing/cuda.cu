// Moves rows on the GPU. A thread owns one word of one row: the widest that the addresses allow.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/indexing/op.h"

namespace weft {
namespace {

template <class Word>
struct MoveWord {
  RowMove move;
  int64_t words_per_row = move.row_bytes / sizeof(Word);

  __device__ void operator()(int64_t word) const {
    const int64_t row = word / words_per_row, offset = word % words_per_row * sizeof(Word), index = move.indices[row];
    auto* indexed = reinterpret_cast<Word*>(move.table + index * move.table_stride + offset);
    auto* listed = reinterpret_cast<Word*>(move.list + row * move.list_stride + offset);
    if (0 <= index && index < move.table_rows) {
      *(move.gathers ? listed : indexed) = *(move.gathers ? indexed : listed);
    } else if (move.gathers) {
      memset(listed, 0xff, sizeof(Word));  // NaN in every float type.
    }
  }
};

template <class Word>
bool try_words(const RowMove& move, const Context& context) {
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(move.table) | reinterpret_cast<uintptr_t>(move.list);
  if ((addresses | move.row_bytes | move.table_stride | move.list_stride) % sizeof(Word)) return false;
  cuda::launch_each(context, move.count * move.row_bytes / sizeof(Word), MoveWord<Word>{move});
  return true;
}

void move_rows(const RowMove& move, const Context& context) {
  try_words<uint4>(move, context) || try_words<uint32_t>(move, context) || try_words<uint16_t>(move, context);
}

constexpr int summing_warps = 8, packs_per_lane = 4;
constexpr int looks = 8;  // Indices that a lane loads at once.

/// A block owns some columns of the row that `indices[blockIdx.x]` names, if no earlier index names it. Its warps share
/// out the later indices, each adding up the rows that match in a fixed order, and are then added in theirs. No
/// atomics.
template <class P, class T = typename P::Element>
__global__ void __launch_bounds__(summing_warps* cuda::warp_size)
    sum_by_index(Rows<T> terms, const int32_t* indices, int count, Rows<T> table, int table_rows, int width,
                 int padding) {
  constexpr int stripe = cuda::warp_size * P::size, span = packs_per_lane * stripe;
  __shared__ float partial[summing_warps][span];
  cuda::begin_kernel();
  const int index = indices[blockIdx.x], warp = threadIdx.x / cuda::warp_size, lane = threadIdx.x % cuda::warp_size;
  bool taken = index < 0 || index >= table_rows || index == padding;
  // The nearest come first, in growing strides: an index that recurs is soon found.
  for (int end = blockIdx.x, stride = 4 * blockDim.x; end > 0 && !taken; end -= stride, stride *= 4) {
#pragma unroll 4
    for (int earlier = max(0, end - stride) + threadIdx.x; earlier < end; earlier += blockDim.x)
      taken |= indices[earlier] == index;
    taken = __syncthreads_or(taken);
  }
  if (taken) return;

  const int first_column = blockIdx.y * span + lane * P::size;
  float sums[packs_per_lane][P::size] = {};
  const auto add_row = [&](const T* row) {
    WEFT_UNROLL
    for (int p = 0; p < packs_per_lane; ++p) {
      const P term = first_column + p * stripe < width ? P::load(row + first_column + p * stripe) : P{};
      WEFT_UNROLL
      for (int i = 0; i < P::size; ++i) sums[p][i] += term[i];
    }
  };
  for (int first = blockIdx.x + warp * cuda::warp_size; first < count; first += looks * blockDim.x) {
    unsigned own_matches = 0;
    WEFT_UNROLL
    for (int look = 0; look < looks; ++look)
      if (const int at = first + look * blockDim.x + lane; at < count) own_matches |= (indices[at] == index) << look;
    for (unsigned lanes = __ballot_sync(cuda::all_lanes, own_matches); lanes; lanes &= lanes - 1) {
      const int other = __ffs(lanes) - 1;
      for (unsigned matches = __shfl_sync(cuda::all_lanes, own_matches, other); matches; matches &= matches - 1)
        add_row(terms[first + (__ffs(matches) - 1) * blockDim.x + other]);
    }
  }
  WEFT_UNROLL
  for (int i = 0; i < packs_per_lane * P::size; ++i)
    partial[warp][i / P::size * stripe + lane * P::size + i % P::size] = sums[i / P::size][i % P::size];
  __syncthreads();
  for (int i = threadIdx.x; i < span && blockIdx.y * span + i < width; i += blockDim.x) {
    float sum = 0;
    for (const auto& sums_of_warp : partial) sum += sums_of_warp[i];
    table[index][blockIdx.y * span + i] = static_cast<T>(sum);
  }
}

}  // namespace

Kernel Gather::bind_cuda(const Operands&) const {
  return {[](const Operands& o) { move_rows({true, o.inputs[table], o.inputs[indices], o.outputs[0]}, o.context); }};
}

Kernel GatherGradient::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const TensorView &terms = operands.inputs[out_gradient], &table = operands.outputs[0];
    operands.context.fill(table.data, std::byte{0}, table.bytes());
    cuda::visit_pack(table.dtype, cuda::fits_packs(table.width(), terms), [&]<class P>(P) {
      const dim3 blocks(terms.rows(), ceil_div(table.width(), packs_per_lane * cuda::warp_size * P::size));
      cuda::launch(operands.context, sum_by_index<P>, {blocks, summing_warps * cuda::warp_size}, terms,
                   static_cast<const int32_t*>(operands.inputs[indices].data), terms.rows(), table, table.rows(),
                   table.width(), padding);
    });
  }};
}

Kernel Scatter::bind_cuda(const Operands&) const {
  return {[](const Operands& o) { move_rows({false, o.outputs[0], o.inputs[indices], o.inputs[values]}, o.context); }};
}

}  // namespace weft
