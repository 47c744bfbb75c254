// A norm's gradient, with its sums down the columns and what is joined to it, in one pass over the rows.
//
// Each processor keeps one block. A team of its warps owns a few rows at a time, and a thread the same pack of each, so
// the sums of that pack's columns stay in its registers. At the end the block adds up its teams' into one slice.
#include "weft/ops/cuda/optional_packs.cuh"
#include "weft/ops/norm/gradient.h"
#include "weft/ops/norm/held_row.cuh"
#include "weft/ops/reduce/slices.h"

namespace weft::cuda {
namespace {

constexpr int rows_at_once = 4, most_warps = most_threads / warp_size;

template <class T>
struct Arguments {
  NormFormula formula;
  Rows<T> x, scale, out_gradient, addend, of_x;
  float* slices;
  int64_t rows;
  int width, sum_count;
  Rows<T> dropped;
  DropoutSite site;
  const int32_t* key = nullptr;
};

/// Sums each of `terms` over the team. A lane gets the sums of the row `lane % 4`. Two calls in a row must not share
/// `partial`.
template <int Count>
__device__ void sum_over_team(const float (&terms)[Count][rows_at_once], float (&sums)[Count],
                              float (&partial)[most_warps][Count][rows_at_once]) {
  const int lane = threadIdx.x % warp_size, warps = blockDim.x / warp_size, first = threadIdx.y * warps;
  // Of two values, a lane keeps the one that its `bit` names, and adds that of the lane which keeps the other.
  const auto trade = [&](float low, float high, int bit) {
    return (lane & bit ? high : low) + __shfl_xor_sync(all_lanes, lane & bit ? low : high, bit);
  };
  WEFT_UNROLL
  for (int n = 0; n < Count; ++n) {
    sums[n] = trade(trade(terms[n][0], terms[n][1], 1), trade(terms[n][2], terms[n][3], 1), 2);
    WEFT_UNROLL
    for (int bit = rows_at_once; bit < warp_size; bit *= 2) sums[n] += __shfl_xor_sync(all_lanes, sums[n], bit);
  }
  if (warps == 1) return;
  WEFT_UNROLL
  for (int n = 0; n < Count; ++n) {
    if (lane < rows_at_once) partial[first + threadIdx.x / warp_size][n][lane] = sums[n];
    sums[n] = 0;
  }
  asm volatile("bar.sync %0, %1;" ::"r"(1 + threadIdx.y), "r"(blockDim.x) : "memory");
#pragma unroll 1
  for (int warp = first; warp < first + warps; ++warp) {
    WEFT_UNROLL
    for (int n = 0; n < Count; ++n) sums[n] += partial[warp][n][lane % rows_at_once];
  }
}

/// Keeps the compiler from holding the elements of `packs` as floats, which would take twice the registers.
template <class P>
__device__ void keep_packed(P (&packs)[rows_at_once]) {
  WEFT_UNROLL
  for (P& pack : packs) {
    uint4& bits = reinterpret_cast<uint4&>(pack);
    asm volatile("" : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w));
  }
}

template <class P, class T = typename P::Element>
__global__ void __launch_bounds__(most_threads, 1) find_norm_gradients(const Arguments<T> a) {
  __shared__ float partial_totals[most_warps][1][rows_at_once], partial_moments[most_warps][3][rows_at_once];
  __shared__ float sums_of_teams[P::size][most_threads + warp_size / P::size];
  begin_kernel();
  const int column = threadIdx.x * P::size, teams = gridDim.x * blockDim.y;
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const bool inside = column < a.width;
  const P scale = inside ? load_or<P>(a.scale, 0, column, 1) : P{};
  const float share = inside && a.formula.centres() ? 1.f / a.width : 0;
  const Mask mask = a.site.mask(a.key);

  float sums[3][P::size] = {};  // For the scale, the shift and the bias.
  // The last rows go first. They are the likeliest to be in L2, and the next kernel starts with the first.
  for (int64_t last = a.rows - 1 - threadIdx.y * gridDim.x - blockIdx.x; last >= 0; last -= rows_at_once * teams) {
    P x[rows_at_once], g[rows_at_once], addend[rows_at_once];
    WEFT_UNROLL
    for (int r = 0; r < rows_at_once; ++r) {
      const int64_t row = last - r * teams;
      const auto load = [&](const Rows<T>& from) { return load_if<P>(from && inside && row >= 0, from[row] + column); };
      x[r] = load(a.x), g[r] = load(a.out_gradient), addend[r] = load(a.addend);
    }

    // While these rows are worked on, the next come as far as L2.
    constexpr int packs_per_line = 128 / pack_bytes;
    if (const int64_t row = last - (rows_at_once + threadIdx.x % packs_per_line) * teams;
        threadIdx.x % packs_per_line < rows_at_once && inside && row >= 0) {
      prefetch(a.x[row] + column), prefetch(a.out_gradient[row] + column);
      if (a.addend) prefetch(a.addend[row] + column);
    }

    float totals[1][rows_at_once] = {}, total[1], means[rows_at_once], terms[3][rows_at_once] = {}, moments[3];
    WEFT_UNROLL
    for (int i = 0; i < rows_at_once * P::size; ++i) totals[0][i / P::size] += x[i / P::size][i % P::size];
    sum_over_team(totals, total, partial_totals);
    keep_packed(x);
    WEFT_UNROLL
    for (int r = 0; r < rows_at_once; ++r) {
      means[r] = __shfl_sync(all_lanes, total[0], r) * share;
      WEFT_UNROLL
      for (int i = 0; i < P::size; ++i) {
        const float centred = x[r][i] - means[r], scaled = g[r][i] * scale[i];
        terms[0][r] += centred * centred, terms[1][r] += scaled, terms[2][r] += scaled * centred;
      }
    }
    sum_over_team(terms, moments, partial_moments);
    keep_packed(x), keep_packed(g);
    const NormFormula::Slopes own = a.formula.slopes(moments[0], moments[1], moments[2], a.width);

    WEFT_UNROLL
    for (int r = 0; r < rows_at_once; ++r) {
      const auto of_row = [&](float value) { return __shfl_sync(all_lanes, value, r); };
      const NormFormula::Slopes slopes{of_row(own.gain), of_row(own.along_mean), of_row(own.along_row)};
      const int64_t row = last - r * teams;
      if (!inside || row < 0) continue;
      P result = P::of([&](int i) {
        const float centred = x[r][i] - means[r];
        sums[0][i] += g[r][i] * centred * slopes.gain, sums[1][i] += g[r][i];
        return slopes.of(centred, g[r][i] * scale[i]) + addend[r][i];
      });
      result.store(a.of_x[row] + column);
      if (a.dropped) {
        result = P::of([&](int i) { return mask(row, column + i) * result[i]; });
        result.store(a.dropped[row] + column);
      }
      WEFT_UNROLL
      for (int i = 0; i < P::size; ++i) sums[2][i] += result[i];
    }
  }

  WEFT_UNROLL
  for (int n = 0; n < 3; ++n) {
    if (n == a.sum_count) break;
    __syncthreads();
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) sums_of_teams[i][thread] = sums[n][i];
    __syncthreads();
    for (int at = thread; at < a.width; at += blockDim.x * blockDim.y) {
      float sum = 0;
      for (int team = 0; team < blockDim.y; ++team)
        sum += sums_of_teams[at % P::size][team * blockDim.x + at / P::size];
      a.slices[(n * gridDim.x + blockIdx.x) * a.width + at] = sum;
    }
  }
}

}  // namespace

std::optional<Kernel> bind_one_pass(NormFormula formula, const Dropout* dropout, const Operands& bound) {
  using In = NormGradient;
  using Op = DroppedNormGradient;
  const TensorView& x = bound.inputs[In::x];
  const int64_t rows = x.rows(), width = x.width();
  const int64_t team = round_up(ceil_div(width * size_of(x.dtype), pack_bytes), warp_size);
  if (bound.context.options().general_kernels || team > most_threads ||
      !fits_packs(width, x, bound.inputs[In::scale], bound.inputs[In::out_gradient], bound.inputs[In::addend]))
    return std::nullopt;
  const int blocks = std::min<int64_t>(rows, bound.context.gpu().processors);
  const int sum_count = bound.outputs.size() - (dropout ? 2 : 1);

  const auto run = [=](const Operands& operands) {
    const auto &in = operands.inputs, &out = operands.outputs;
    auto* slices = reinterpret_cast<float*>(operands.scratch);
    visit_float(out[Op::of_x].dtype, [&]<class T>(T) {
      Arguments<T> a{formula,       in[In::x], in[In::scale], in[In::out_gradient],    in[In::addend],
                     out[Op::of_x], slices,    rows,          static_cast<int>(width), sum_count};
      if (dropout)
        a.dropped = out[Op::dropped], a.site = dropout->site, a.key = static_cast<const int32_t*>(in[Op::key].data);
      launch(operands.context, find_norm_gradients<Pack<T, pack_bytes / sizeof(T)>>,
             {blocks, {team, most_threads / team}}, a);
    });
    const Slices vectors[] = {{slices, blocks, out[Op::of_scale]},
                              {slices + blocks * width, blocks, out[Op::of_shift]},
                              {slices + 2 * blocks * width, blocks, out.back()}};
    add_slices(operands.context, out[Op::of_x].dtype, std::span(vectors, sum_count));
  };
  return Kernel{run, sum_count * blocks * width * sizeof(float)};
}

}  // namespace weft::cuda
