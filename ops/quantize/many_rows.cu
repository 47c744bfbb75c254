// fp8 products on Hopper. The kernel for many rows takes each two codes for one 16-bit element, so its loads and its
// main loop serve as they are. What differs is the end of a tile, which scales the sums and may write them as codes.
#include "weft/ops/matmul/many_rows.cuh"
#include "weft/ops/quantize/codes.cuh"
#include "weft/ops/quantize/op.h"

namespace weft::cuda {
namespace many_rows {

/// With an activation, the result is coded. It then takes the first panel, and is 128 wide to fill that.
template <int Height, int Width, Activation Kind = Activation::none>
struct ScaledShared : Shared<Height, Width> {
  static constexpr bool is_fp8 = true;

  alignas(16) float2 of_features[workers][Width];  ///< The scale and the bias of each.
};

/// A thread's two rows in one slab.
struct RowPair {
  int first;  // In the tile. The second is 8 further down.
  float scales[2];
};

template <class Memory, int Count>
__device__ void write_codes(const Scales& scales, fp8::Reach reach, Memory& shared, const Place<Memory>& place,
                            const RowPair& rows, const float (&sums)[Count]) {
  const int member = threadIdx.x % 4;
  WEFT_UNROLL
  for (int side = 0; side < 2; ++side) {
    const int row = rows.first + 8 * side;
    const float scale = reach.result_scale(rows.scales[side]);
    const float inverse = fp8::inverse_of(scale);
    if (place.feature == 0 && member == 0 && place.row + row < scales.rows) scales.out[place.row + row] = scale;
    WEFT_UNROLL
    for (int group = 0; group < Count / 4; ++group) {
      const float* pair = sums + 4 * group + 2 * side;
      reinterpret_cast<uint16_t*>(shared.result[0][0].pack(row, group / 2))[group % 2 * 4 + member] =
          fp8::encode_pair(pair[0] * inverse, pair[1] * inverse);
    }
  }
}

/// A worker's job in one round. `T` is the type of the bias, and of a result that is not coded.
template <Ending End, class T, int Height, int Width, Activation Kind>
__device__ void make_tile(const Arguments<T>& a, ScaledShared<Height, Width, Kind>& shared, int round) {
  constexpr int slabs = Height / warpgroup_rows, turns = (Width + warpgroup_size - 1) / warpgroup_size;
  const Place<ScaledShared<Height, Width, Kind>> place(a, round);
  const int worker = round % workers, thread = threadIdx.x % warpgroup_size, lane = thread % warp_size;

  // These loads arrive during the main loop.
  float weight_scales[turns];
  T biases[turns];
  WEFT_UNROLL
  for (int turn = 0; turn < turns; ++turn) {
    const int feature = min(place.feature + turn * warpgroup_size + thread, a.width - 1);
    weight_scales[turn] = a.extras.scales.weight[feature], biases[turn] = a.bias ? a.bias[feature] : T();
  }
  const fp8::Reach reach = Kind == Activation::none ? fp8::Reach() : *a.extras.scales.reach;
  RowPair rows[slabs];
  WEFT_UNROLL
  for (int slab = 0; slab < slabs; ++slab) {
    const int first = slab * warpgroup_rows + thread / warp_size * 16 + lane / 4;
    const auto scale_of = [&](int row) { return a.extras.scales.x[min(place.row + row, a.extras.scales.rows - 1)]; };
    rows[slab] = {first, {scale_of(first), scale_of(first + 8)}};
  }

  float sums[slabs][Width / 2] = {};
  multiply_tile(a, shared, round, sums);
  WEFT_UNROLL
  for (int turn = 0; turn < turns; ++turn)
    if (const int i = turn * warpgroup_size + thread; i < Width)
      shared.of_features[worker][i] = {weight_scales[turn], static_cast<float>(biases[turn])};
  meet_worker(worker);
  WEFT_UNROLL
  for (int i = 0; i < Width / 2; i += 4) {
    const float4 pair = reinterpret_cast<const float4&>(shared.of_features[worker][2 * i + lane % 4 * 2]);
    WEFT_UNROLL
    for (int j = 0; j < 2 * slabs; ++j) {
      float* sum = sums[j / 2] + i + j % 2 * 2;
      const float row_scale = rows[j / 2].scales[j % 2];
      sum[0] = sum[0] * row_scale * pair.x + pair.y, sum[1] = sum[1] * row_scale * pair.z + pair.w;
    }
  }
  WEFT_UNROLL
  for (auto& slab : sums) activate_all<DeviceMath>(Kind, slab);

  shared.has_result[worker].wait(round / workers);
  if constexpr (Kind == Activation::none) {
    write_tile<End, T>(shared, sums, a.out, place, round);
  } else {
    WEFT_UNROLL
    for (int slab = 0; slab < slabs; ++slab) write_codes(a.extras.scales, reach, shared, place, rows[slab], sums[slab]);
    publish_to_copies();
    meet_worker(worker);
    if (thread == 0) store_tile(shared.result[0], a.out, place.row, place.feature / 2);
  }
  end_tile<End>(a, shared, round);
}

namespace {

/// The operands as the kernel for many rows takes them, with the scales apart from the codes.
class Unpacked {
 public:
  explicit Unpacked(const Operands& whole) : operands(whole) {
    const auto unpack = [](TensorView& view) {
      const CodedRows coded = view;
      view = coded.view(view.device);
      return coded.scales;
    };
    scales.x = unpack(operands.inputs[Matmul::x]), scales.weight = unpack(operands.inputs[Matmul::weight]);
    scales.rows = operands.outputs[0].rows();
    if (is_coded(operands.outputs[0].dtype))
      scales.out = unpack(operands.outputs[0]),
      scales.reach = static_cast<const fp8::Reach*>(operands.inputs.back().data);
  }

  template <class T, class Memory, Ending End>
  void run() const {
    start<T, Memory>(multiply<T, Memory, End>, operands,
                     End == Ending::residual ? operands.inputs[Matmul::residual] : operands.outputs[0], {scales});
  }

  Operands operands;
  Scales scales;
};

template <int Height, int Width, Activation Kind>
Candidate candidate(const Operands& bound, double slowness) {
  using Memory = ScaledShared<Height, Width, Kind>;
  const auto run = [](const Operands& operands) {
    const Unpacked unpacked(operands);
    if constexpr (Kind != Activation::none) {
      unpacked.run<float, Memory, Ending::plain>();
    } else {
      visit_half(operands.outputs[0].dtype, [&]<class T>(T) {
        operands.inputs[Matmul::residual].data ? unpacked.run<T, Memory, Ending::residual>()
                                               : unpacked.run<T, Memory, Ending::plain>();
      });
    }
  };
  return {time_of<Memory>(Unpacked(bound).operands, slowness), {run}};
}

template <Activation Kind>
Kernel bind_fastest(const Operands& operands) {
  std::vector candidates{candidate<64, 128, Kind>(operands, 1.2), candidate<128, 128, Kind>(operands, 1.02)};
  if constexpr (Kind == Activation::none) candidates.push_back(candidate<128, 192, Kind>(operands, 1));
  return std::ranges::min_element(candidates, {}, &Candidate::time)->kernel;
}

}  // namespace
}  // namespace many_rows

std::optional<Kernel> bind_fp8_product(const Operands& operands, Activation activation) {
  if (capability(operands.context) != 90 || !rows_aligned(operands.inputs[Matmul::residual])) return std::nullopt;
  switch (activation) {
    case Activation::none: return many_rows::bind_fastest<Activation::none>(operands);
    case Activation::relu: return many_rows::bind_fastest<Activation::relu>(operands);
    case Activation::gelu: return many_rows::bind_fastest<Activation::gelu>(operands);
    case Activation::gelu_tanh: return many_rows::bind_fastest<Activation::gelu_tanh>(operands);
    default: return std::nullopt;
  }
}

}  // namespace weft::cuda
