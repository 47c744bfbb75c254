// Fused gathers on the GPU. A thread owns one pack of one row. As in a gather, an index outside its table gives NaN.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/indexing/fused_gather.h"

namespace weft {
namespace {

template <class T>
struct Table {
  Rows<const T> rows;
  int64_t count;

  Table(const TensorView& view) : rows(view), count(view.data ? view.shape[0] : 0) {}

  __device__ bool has(int32_t index) const { return 0 <= index && index < count; }
};

template <class P, class T = typename P::Element>
struct LookUpPack {
  Table<T> table, added_table;
  Table<int32_t> list;
  const int32_t *indices, *added_indices;
  Rows<T> out;
  int64_t packs_per_row;
  float factor;

  __device__ void operator()(int64_t pack) const {
    const int64_t row = pack / packs_per_row, column = pack % packs_per_row * P::size;
    const auto read = [&](const Table<T>& from, int32_t index) {
      return from.has(index) ? P::load(from.rows[index] + column) : P::of([](int) { return NAN; });
    };
    int32_t index = indices[row];
    const P added = added_indices ? read(added_table, added_indices[row]) : P{};
    if (list.rows) index = list.has(index) ? list.rows.data[index] : -1;
    const P own = read(table, index);
    P::of([&](int i) { return factor * own[i] + added[i]; }).store(out[row] + column);
  }
};

}  // namespace

Kernel FusedGather::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const auto& in = operands.inputs;
    const TensorView& out = operands.outputs[0];
    cuda::visit_pack(out.dtype, cuda::fits_packs(out.width(), in[table], in[added_table], out), [&]<class P>(P) {
      cuda::launch_each(
          operands.context, out.elements() / P::size,
          LookUpPack<P>{in[table], in[added_table], in[list], static_cast<const int32_t*>(in[indices].data),
                        static_cast<const int32_t*>(in[added_indices].data), out, out.width() / P::size, factor});
    });
  }};
}

}  // namespace weft
