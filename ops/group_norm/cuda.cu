// The group norm on the GPU, and its gradient. Where one block or one cluster works on a group, a single kernel finds
// its moments, and then reads it again from the cache. Otherwise a first kernel leaves those of each run in scratch.
#include "weft/ops/cuda/tile_copies.cuh"
#include "weft/ops/elementwise/activation.h"
#include "weft/ops/group_norm/runs.cuh"

namespace weft {
namespace cuda {
namespace {

template <class T>
struct NormArguments {
  NormFormula formula;
  bool silu;
  const T* x;
  const float *scale, *shift;
  T* out;
  const Moments* moments;  // Null if the kernel finds them itself.
};

/// Where the warps that work on a group tell each other their moments.
struct Exchange {
  Moments of_runs[largest_cluster * most_group_warps];
  Barrier arrived;

  __device__ void set_up(const Runs& runs) {
#if WEFT_IS_HOPPER
    if (runs.blocks == 1) return;
    if (threadIdx.x == 0) arrived.set_up(1), arrived.arrive_expecting(runs.count() * sizeof(Moments));
    meet_cluster();
#endif
  }

  __device__ void share(const Runs& runs, int run, const Moments& own) {
    const int lane = threadIdx.x % warp_size;
#if WEFT_IS_HOPPER
    if (runs.blocks > 1) {
      if (lane < runs.blocks)
        send(reinterpret_cast<float4*>(&of_runs[run]), lane, {own.count, own.mean, own.squares}, arrived);
      return arrived.wait(0);
    }
#endif
    if (lane == 0) of_runs[run] = own;
    __syncthreads();
  }
};

template <class P>
__global__ void __launch_bounds__(most_group_warps* warp_size, 2)
    normalize_groups(const Runs runs, const NormArguments<typename P::Element> a) {
  __shared__ Exchange exchange;
  const Run<P> run(runs);
  if (!a.moments) exchange.set_up(runs);
  await_inputs();
  for (const float* parameter : {a.scale, a.shift})
    if (parameter) asm volatile("prefetch.global.L1 [%0];" ::"l"(parameter + run.first_channel()));
  if (!a.moments) exchange.share(runs, run.index, run.moments(a.x));
  const Moments moments = runs.merge(a.moments ? a.moments + int64_t{run.group} * runs.count() : exchange.of_runs);
  release_next_kernel();  // Measured: a chain of these is slower if that is done at the start.

  const float gain = a.formula.gain(moments.squares, runs.layout.size());
  run.for_each(a.x, [&](const P& x, int64_t offset, int channel) {
    const float factor = gain * (a.scale ? a.scale[channel] : 1), shift = a.shift ? a.shift[channel] : 0;
    float values[P::size];
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) values[i] = (x[i] - moments.mean) * factor + shift;
    if (a.silu) activate_all<DeviceMath>(Activation::silu, values);
    P::of([&](int i) { return values[i]; }).store(a.out + offset);
  });
}

template <class T>
struct GradientArguments {
  NormFormula formula;
  const T *x, *out_gradient;
  const float* scale;
  T* of_x;
  float *of_scale, *of_shift;
  const Moments* moments;
};

/// A block owns one plane, and sums its terms of the gradients of the scale and the shift.
template <class P>
__global__ void sum_planes(const Runs runs, const GradientArguments<typename P::Element> a) {
  begin_kernel();
  const Moments moments = runs.merge(a.moments + blockIdx.x / runs.layout.channels * runs.count());
  float sum = 0, moment = 0;
  for (int pack = threadIdx.x; pack < runs.per_plane; pack += blockDim.x) {
    const int64_t offset = blockIdx.x * runs.layout.pixels + pack * P::size;
    const P x = P::load(a.x + offset), g = P::load(a.out_gradient + offset);
    WEFT_UNROLL
    for (int j = 0; j < P::size; ++j) sum += g[j], moment += g[j] * (x[j] - moments.mean);
  }
  sum = block_reduce(sum, Sum()), moment = block_reduce(moment, Sum());
  if (threadIdx.x > 0) return;
  a.of_scale[blockIdx.x] = moment * a.formula.gain(moments.squares, runs.layout.size());
  a.of_shift[blockIdx.x] = sum;
}

template <class P>
__global__ void find_input_gradient(const Runs runs, const GradientArguments<typename P::Element> a) {
  const GroupLayout& layout = runs.layout;
  const auto scale_of = [&](int64_t channel) { return a.scale ? a.scale[channel] : 1; };
  const Run<P> run(runs);
  begin_kernel();
  const Moments moments = runs.merge(a.moments + int64_t{run.group} * runs.count());
  float along_mean = 0, along_group = 0;
  for (int i = threadIdx.x; i < layout.channels; i += blockDim.x) {
    const float scale = scale_of(run.group % layout.groups * layout.channels + i);
    along_mean += scale * a.of_shift[run.group * layout.channels + i];
    along_group += scale * a.of_scale[run.group * layout.channels + i];
  }
  along_mean = block_reduce(along_mean, Sum());
  along_group = block_reduce(along_group, Sum()) / a.formula.gain(moments.squares, layout.size());
  const auto slopes = a.formula.slopes(moments.squares, along_mean, along_group, layout.size());
  run.for_each(a.x, [&](const P& x, int64_t offset, int channel) {
    const P g = P::load(a.out_gradient + offset);
    const float scale = scale_of(channel);
    P::of([&](int j) {
      return slopes.gain * (g[j] * scale - slopes.along_mean - (x[j] - moments.mean) * slopes.along_row);
    }).store(a.of_x + offset);
  });
}

/// Calls `bind(P{}, runs)` with the widest pack that the planes of `views` allow.
template <class Bind, class... Views>
Kernel bind_runs(const Context& context, int64_t groups, const Bind& bind, const TensorView& x, const Views&... views) {
  const GroupLayout layout(x.shape, groups);
  const auto planes = [&](const TensorView& view) { return TensorView{view.data, view.dtype, {1, layout.pixels}}; };
  Kernel kernel;
  visit_pack(x.dtype, fits_packs(layout.pixels, planes(x), planes(views)...),
             [&]<class P>(P) { kernel = bind(P{}, Runs(layout, P::size, context)); });
  return kernel;
}

template <class T>
T* data_of(const TensorView& view) {
  return static_cast<T*>(view.data);
}

template <class P, class T = typename P::Element>
Kernel bind_norm(const GroupNorm& op, const Runs& runs, const Context& context) {
  const bool one_kernel = runs.blocks <= (capability(context) == 90 ? largest_cluster : 1);
  const auto enqueue = [=, &op](const Operands& operands) {
    const auto& in = operands.inputs;
    auto* moments = one_kernel ? nullptr : reinterpret_cast<Moments*>(operands.scratch);
    Grid grid = runs.grid();
    if (one_kernel)
      grid.cluster = runs.blocks;
    else
      launch(operands.context, find_moments<P>, grid, runs, data_of<T>(in[op.x]), moments);
    launch(operands.context, normalize_groups<P>, grid, runs,
           NormArguments<T>{op.formula(), op.silu, data_of<T>(in[op.x]), data_of<float>(in[op.scale]),
                            data_of<float>(in[op.shift]), data_of<T>(operands.outputs[0]), moments});
  };
  return {enqueue, one_kernel ? 0 : runs.moments_bytes()};
}

template <class P, class T = typename P::Element>
Kernel bind_gradient(const GroupNormGradient& op, const Runs& runs) {
  constexpr int64_t most_threads = 512;
  const Grid planes{runs.layout.count * runs.layout.channels,
                    std::min(round_up(runs.per_plane, warp_size), most_threads)};
  const auto enqueue = [=, &op](const Operands& operands) {
    const auto &in = operands.inputs, &out = operands.outputs;
    auto* moments = reinterpret_cast<Moments*>(operands.scratch);
    const GradientArguments<T> a{op.formula(),
                                 data_of<T>(in[op.x]),
                                 data_of<T>(in[op.out_gradient]),
                                 data_of<float>(in[op.scale]),
                                 data_of<T>(out[op.of_x]),
                                 data_of<float>(out[op.of_scale]),
                                 data_of<float>(out[op.of_shift]),
                                 moments};
    launch(operands.context, find_moments<P>, runs.grid(), runs, a.x, moments);
    launch(operands.context, sum_planes<P>, planes, runs, a);
    launch(operands.context, find_input_gradient<P>, runs.grid(), runs, a);
  };
  return {enqueue, runs.moments_bytes()};
}

}  // namespace
}  // namespace cuda

Kernel GroupNorm::bind_cuda(const Operands& bound) const {
  const auto bind = [&]<class P>(P, const cuda::Runs& runs) { return cuda::bind_norm<P>(*this, runs, bound.context); };
  return cuda::bind_runs(bound.context, groups, bind, bound.inputs[x]);
}

Kernel GroupNormGradient::bind_cuda(const Operands& bound) const {
  const auto bind = [&]<class P>(P, const cuda::Runs& runs) { return cuda::bind_gradient<P>(*this, runs); };
  return cuda::bind_runs(bound.context, groups, bind, bound.inputs[x], bound.inputs[out_gradient]);
}

}  // namespace weft
