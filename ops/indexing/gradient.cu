// The gradient of gathering on the GPU: sums of rows by their index, in a fixed order.
//
// A first kernel finds where each index first and last occurs. In the second, a block owns a warp's width of packs, and
// each of its warps one place in the list. A row whose index occurs once goes straight to the table. Where an index
// recurs, the block that has its first place shares the later ones out among its warps.
#include "weft/ops/cuda/optional_packs.cuh"
#include "weft/ops/indexing/op.h"
#include "weft/ops/reduce/columns.cuh"

namespace weft {
namespace cuda {
namespace {

constexpr int looks = 8;  // Indices, and then rows, that a lane loads at once.

/// Where an index occurs. Both fields only grow, from zeros.
struct Occurrence {
  int after_first;  ///< The places from its first one to the end of the list.
  int end;
};

struct IndexList {
  const int32_t* indices;
  int count, table_rows, padding;
  Occurrence* occurrences;

  /// Negative if the row at `place` is to be left out.
  __device__ int index_at(int place) const {
    const int index = place < count ? indices[place] : -1;
    return index < table_rows && index != padding ? index : -1;
  }

  __device__ void operator()(int place) const {
    if (const int index = index_at(place); index >= 0)
      atomicMax(&occurrences[index].after_first, count - place), atomicMax(&occurrences[index].end, place + 1);
  }
};

/// Adds this warp's share of the rows from `begin` to `end` that have `index`. A lane with no `column` adds nothing.
template <class P, class T>
__device__ void add_matching_rows(const IndexList& list, int index, int begin, int end, const Rows<T>& terms,
                                  int column, float (&sums)[P::size]) {
  constexpr int threads = column_warps * warp_size;
  for (int first = begin + threadIdx.y * warp_size; first < end; first += looks * threads) {
    unsigned own_matches = 0;
    WEFT_UNROLL
    for (int look = 0; look < looks; ++look)
      if (const int at = first + look * threads + threadIdx.x; at < end)
        own_matches |= (list.indices[at] == index) << look;
    for (unsigned lanes = __ballot_sync(all_lanes, own_matches); lanes; lanes &= lanes - 1) {
      const int other = __ffs(lanes) - 1;
      const unsigned matches = __shfl_sync(all_lanes, own_matches, other);
      P rows[looks];
      WEFT_UNROLL
      for (int look = 0; look < looks; ++look)
        rows[look] = load_if<P>(column >= 0 && matches >> look & 1, terms[first + look * threads + other] + column);
      WEFT_UNROLL
      for (int i = 0; i < looks * P::size; ++i) sums[i % P::size] += rows[i / P::size][i % P::size];
    }
  }
}

template <class P, class Sum, class T = typename P::Element>
__global__ void __launch_bounds__(column_warps* warp_size, 4)
    sum_by_index(const IndexList list, Rows<T> terms, Rows<Sum> table, int width) {
  __shared__ int indices[column_warps], ends[column_warps];  // The end is 0 where the block has nothing to do.
  begin_kernel();
  const int stripe = blockIdx.y * warp_size * P::size, column = stripe + threadIdx.x * P::size;
  const auto place_of = [](int warp) { return static_cast<int>(warp * gridDim.x + blockIdx.x); };
  const auto add_to_table = [&](int index, int at, float term) {
    if (at < width) table[index][at] = static_cast<Sum>(static_cast<float>(table[index][at]) + term);
  };

  const int place = place_of(threadIdx.y), index = list.index_at(place);
  const Occurrence found = index >= 0 ? list.occurrences[index] : Occurrence{};
  const bool is_first = index >= 0 && found.after_first == list.count - place, is_only = found.end == place + 1;
  if (threadIdx.x == 0) indices[threadIdx.y] = index, ends[threadIdx.y] = is_first && !is_only ? found.end : 0;
  if (is_first && is_only) {
    float sums[P::size];
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i)
      if (const int at = stripe + i * warp_size + threadIdx.x; at < width)
        sums[i] = static_cast<float>(table[index][at]) + static_cast<float>(terms[place][at]);
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i)
      if (const int at = stripe + i * warp_size + threadIdx.x; at < width) table[index][at] = static_cast<Sum>(sums[i]);
  }
  __syncthreads();

  for (int warp = 0; warp < column_warps; ++warp) {
    if (ends[warp] == 0) continue;
    float sums[P::size] = {};
    add_matching_rows<P>(list, indices[warp], place_of(warp), ends[warp], terms, column < width ? column : -1, sums);
    merge_warps(sums, [&](int at, float sum) { add_to_table(indices[warp], stripe + at, sum); });
  }
}

}  // namespace
}  // namespace cuda

Kernel GatherGradient::bind_cuda(const Operands& bound) const {
  const size_t scratch_bytes = bound.outputs[0].rows() * sizeof(cuda::Occurrence);
  const auto run = [scratch_bytes, this](const Operands& operands) {
    const TensorView &terms = operands.inputs[out_gradient], &table = operands.outputs[0];
    const cuda::IndexList list{static_cast<const int32_t*>(operands.inputs[indices].data), int(terms.rows()),
                               int(table.rows()), padding, reinterpret_cast<cuda::Occurrence*>(operands.scratch)};
    if (!adds) operands.context.fill(table.data, {}, table.bytes());
    operands.context.fill(operands.scratch, {}, scratch_bytes);
    cuda::launch_each(operands.context, list.count, list);
    cuda::visit_pack(terms.dtype, cuda::fits_packs(table.width(), terms), [&]<class P>(P) {
      const cuda::Grid grid{
          {ceil_div(list.count, cuda::column_warps), ceil_div(table.width(), cuda::warp_size * P::size)},
          {cuda::warp_size, cuda::column_warps}};
      if (adds)
        return cuda::launch(operands.context, cuda::sum_by_index<P, float>, grid, list, terms, table, table.width());
      cuda::launch(operands.context, cuda::sum_by_index<P, typename P::Element>, grid, list, terms, table,
                   table.width());
    });
  };
  return {run, scratch_bytes};
}

}  // namespace weft
