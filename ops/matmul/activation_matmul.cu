// The products beside an activation, in bf16, which training uses. They are the kernel for many rows with other ends
// to a tile: forward it is written twice, and backward `z` arrives where a residual would.
#include "weft/ops/matmul/activation_matmul.h"
#include "weft/ops/matmul/many_rows.cuh"
#include "weft/ops/reduce/slices.h"
#include "weft/ops/reduce/tile_sums.cuh"

namespace weft::cuda {
namespace many_rows {

/// These endings take about as long as a tile's products, so each worker has a result of its own. Larger tiles leave
/// room for only one, and are slower.
template <Activation Kind, bool ColumnMajor>
struct TrainingShared : Shared<128, 128, ColumnMajor, workers> {};

template <Activation Kind, class T, class Memory, int Slabs, int Count>
__device__ void multiply_by_slopes(float (&sums)[Slabs][Count], Memory& shared, int round) {
  const int thread = threadIdx.x % warpgroup_size, lane = thread % warp_size;
  WEFT_UNROLL
  for (int i = 0; i < Slabs * Count / 8; ++i) {
    const int slab = i / (Count / 8), step = i % (Count / 8);
    uint32_t pairs[4];
    load_matrices(
        pairs, shared.result[round % Memory::results][step / steps_per_tile].pack(
                   slab * warpgroup_rows + thread / warp_size * 16 + lane % 16, step % steps_per_tile * 2 + lane / 16));
    WEFT_UNROLL
    for (int j = 0; j < 4; ++j) {
      const float2 z = widen_pair<T>(pairs[j]);
      sums[slab][step * 8 + 2 * j] *= slope_of<Kind, DeviceMath>(z.x);
      sums[slab][step * 8 + 2 * j + 1] *= slope_of<Kind, DeviceMath>(z.y);
    }
  }
}

/// A worker's job in one round. It goes backward if `End` has a residual.
template <Ending End, class T, Activation Kind, bool ColumnMajor>
__device__ void make_tile(const Arguments<T>& a, TrainingShared<Kind, ColumnMajor>& shared, int round) {
  using Memory = TrainingShared<Kind, ColumnMajor>;
  const Place<Memory> place(a, round);
  const int worker = round % workers;

  float sums[Memory::height / warpgroup_rows][Memory::width / 2] = {};
  if constexpr (End == Ending::plain) start_from_bias<0, Memory::width>(sums, a.bias, place.feature, a.width);
  multiply_tile(a, shared, round, sums);
  shared.has_result[worker].wait(round / workers);

  if constexpr (End == Ending::plain) {
    write_tile<Ending::plain, T>(shared, sums, a.residual, place, round);
    WEFT_UNROLL
    for (auto& slab : sums) activate_all<DeviceMath>(Kind, slab);
    if (threadIdx.x % warpgroup_size == 0) await_stored_tiles();
    meet_worker(worker);
    write_tile<Ending::plain, T>(shared, sums, a.out, place, round);
  } else {
    multiply_by_slopes<Kind, T>(sums, shared, round);
    write_tile<Ending::plain, T>(shared, sums, a.out, place, round);
    if (a.extras.column_sums) {
      float* slice = a.extras.column_sums + int64_t{place.row / Memory::height} * a.width;
      sum_tile_columns<T>(shared.result[worker], slice + place.feature, a.width - place.feature);
      meet_worker(worker);
    }
  }
  end_tile<End>(a, shared, round);
}

namespace {

template <Activation Kind, bool ColumnMajor>
Kernel bind(const ActivationMatmul& op, const Operands& bound) {
  using T = __nv_bfloat16;
  using Memory = TrainingShared<Kind, ColumnMajor>;
  if (!op.backward)
    return {[](const Operands& o) { start<T, Memory>(multiply<T, Memory, Ending::plain>, o, o.outputs[1]); }};

  const int64_t slices = bound.outputs.size() > 1 ? ceil_div(bound.outputs[0].rows(), Memory::height) : 0;
  const auto run = [slices](const Operands& o) {
    auto* sums = slices ? reinterpret_cast<float*>(o.scratch) : nullptr;
    start<T, Memory>(multiply<T, Memory, Ending::residual>, o, o.inputs[ActivationMatmul::z], {.column_sums = sums});
    if (sums) add_slices(o.context, bf16, std::array{Slices(sums, slices, o.outputs[1])});
  };
  return {run, slices * bound.outputs[0].width() * sizeof(float)};
}

template <bool ColumnMajor>
std::optional<Kernel> bind(const ActivationMatmul& op, const Operands& operands) {
  switch (op.activation) {
    case Activation::relu: return bind<Activation::relu, ColumnMajor>(op, operands);
    case Activation::gelu: return bind<Activation::gelu, ColumnMajor>(op, operands);
    case Activation::gelu_tanh: return bind<Activation::gelu_tanh, ColumnMajor>(op, operands);
    default: return std::nullopt;
  }
}

}  // namespace
}  // namespace many_rows

std::optional<Kernel> bind_on_hopper(const ActivationMatmul& op, const Operands& bound) {
  constexpr int64_t least_rows = 384, most_weights = 12'000'000;  // Every row of tiles reads the weights from L2.
  const auto& in = bound.inputs;
  const TensorView &weight = in[Matmul::weight], &out = bound.outputs[0];
  const bool column_major = is_column_major(weight);
  if (capability(bound.context) != 90 || out.rows() < least_rows || weight.elements() > most_weights ||
      !rows_aligned(in[Matmul::x]) || !rows_aligned(column_major ? weight.transpose(0, 1) : weight) ||
      !fits_packs(out.width(), out, in[Matmul::bias], in[ActivationMatmul::z]))
    return std::nullopt;
  return column_major ? many_rows::bind<true>(op, bound) : many_rows::bind<false>(op, bound);
}

}  // namespace weft::cuda
