// Gated products of many rows on Hopper. A tile's weights are half gates and half values, so that a thread has both of
// each pair, and only their product is written.
#include "weft/ops/matmul/many_rows.cuh"

namespace weft::cuda {
namespace many_rows {

template <int Height, int Width>
struct GatedShared : Shared<Height, Width> {
  static constexpr int features = Width / 2;
};

/// A worker's job in one round.
template <Ending End, class T, int Height, int Width>
__device__ void make_tile(const Arguments<T>& a, GatedShared<Height, Width>& shared, int round) {
  constexpr int slabs = Height / warpgroup_rows, features = Width / 2, half = features / 2;
  const Place<GatedShared<Height, Width>> place(a, round);
  const int worker = round % workers, thread = threadIdx.x % warpgroup_size, lane = thread % warp_size;

  float sums[slabs][2 * half];
  start_from_bias<0, features>(sums, a.bias, place.feature, a.width);
  start_from_bias<features, features>(sums, a.bias ? a.bias + a.width : nullptr, place.feature, a.width);
  multiply_tile(a, shared, round, sums);
  WEFT_UNROLL
  for (int slab = 0; slab < slabs; ++slab)
    activate_all<DeviceMath>(a.extras.gate, reinterpret_cast<float(&)[half]>(sums[slab]));

  // One panel has the first 64 features and one the last 64, which may overlap.
  constexpr int steps = features / 16, second = steps - steps_per_tile;
  auto& panels = shared.result[0];
  shared.has_result[worker].wait(round / workers);
  WEFT_UNROLL
  for (int i = 0; i < slabs * steps; ++i) {
    const int step = i % steps, row = i / steps * warpgroup_rows + thread / warp_size * 16 + lane % 16;
    const float* gates = sums[i / steps] + step * 8;
    uint32_t pairs[4];
    WEFT_UNROLL
    for (int j = 0; j < 8; j += 2)
      pairs[j / 2] = round_pair<T>(gates[j] * gates[half + j], gates[j + 1] * gates[half + j + 1]);
    if (step < steps_per_tile) store_matrices(panels[0].pack(row, step * 2 + lane / 16), pairs);
    if (second > 0 && step >= second) store_matrices(panels[1].pack(row, (step - second) * 2 + lane / 16), pairs);
  }
  publish_to_copies();
  meet_worker(worker);
  if (thread == 0) store_tile(&panels[0], a.out, place.row, place.feature);
  if (thread == 0 && second > 0) store_tile(&panels[1], a.out, place.row, place.feature + second * 16);
  end_tile<End>(a, shared, round);
}

namespace {

template <int Width>
Candidate candidate(const Operands& bound, Activation gate, double slowness) {
  using Memory = GatedShared<128, Width>;
  return {time_of<Memory>(bound, slowness), {[gate](const Operands& operands) {
            visit_half(operands.outputs[0].dtype, [&]<class T>(T) {
              start<T, Memory>(multiply<T, Memory, Ending::plain>, operands, operands.outputs[0], {.gate = gate});
            });
          }}};
}

}  // namespace
}  // namespace many_rows

std::optional<Kernel> bind_many_gated_rows(const Operands& operands, Activation gate) {
  using namespace many_rows;
  // A small product is faster in small tiles, even with a kernel more.
  if (2 * count_tiles<GatedShared<128, 128>>(operands.outputs[0]) < operands.context.gpu().processors)
    return std::nullopt;
  const Candidate candidates[] = {candidate<128>(operands, gate, 1.06), candidate<192>(operands, gate, 1)};
  return std::ranges::min_element(candidates, {}, &Candidate::time)->kernel;
}

}  // namespace weft::cuda
