// The group norm on the GPU, and its gradient. Where a block or a cluster can hold a whole group, one kernel reads it
// once. Otherwise a first kernel leaves the moments of each part in scratch.
#include <cooperative_groups.h>

#include "weft/ops/elementwise/activation.h"
#include "weft/ops/group_norm/parts.cuh"

namespace weft {
namespace cuda {
namespace {

template <class T>
struct NormArguments {
  NormFormula formula;
  Activation activation;
  const T* x;
  const float *scale, *shift;
  T* out;
  const Moments* moments;  // Null if the kernel finds them itself.
};

/// The blocks of a cluster tell each other their moments. All must have started, which they have said by arriving.
__device__ Moments merge_in_cluster(const Parts& parts, int part, Moments own, int pack_size) {
#if __CUDA_ARCH__ >= 900
  __shared__ Moments of_parts[most_cluster_parts];
  const auto cluster = cooperative_groups::this_cluster();
  cluster.barrier_wait();
  if (threadIdx.x < parts.count) *cluster.map_shared_rank(&of_parts[part], threadIdx.x) = own;
  cluster.sync();
  return parts.merge(of_parts, pack_size);
#else
  return own;
#endif
}

template <class P>
__global__ void __launch_bounds__(most_part_threads, 2)
    normalize_groups(const Parts parts, const NormArguments<typename P::Element> a) {
  const bool in_cluster = !a.moments && parts.count > 1;
#if __CUDA_ARCH__ >= 900
  if (in_cluster) cooperative_groups::this_cluster().barrier_arrive();
#endif
  Part<P> part(parts);
  begin_kernel();
  part.load(a.x);
  float scales[packs_per_thread], shifts[packs_per_thread];
  part.for_each([&](int i) {
    scales[i] = a.scale ? a.scale[part.channels[i]] : 1, shifts[i] = a.shift ? a.shift[part.channels[i]] : 0;
  });

  Moments moments = a.moments ? parts.merge(a.moments + (blockIdx.x - part.index), P::size) : part.moments();
  if (in_cluster) moments = merge_in_cluster(parts, part.index, moments, P::size);
  const float gain = a.formula.gain(moments.squares, parts.layout.size());
  part.for_each([&](int i) {
    float values[P::size];
    WEFT_UNROLL
    for (int j = 0; j < P::size; ++j) values[j] = (part.packs[i][j] - moments.mean) * (gain * scales[i]) + shifts[i];
    activate_all<DeviceMath>(a.activation, values);
    P::of([&](int j) { return values[j]; }).store(a.out + part.offset(i));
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
__global__ void sum_planes(const Parts parts, const GradientArguments<typename P::Element> a) {
  begin_kernel();
  const Moments moments = parts.merge(a.moments + blockIdx.x / parts.layout.channels * parts.count, P::size);
  float sum = 0, moment = 0;
  for (int pack = threadIdx.x; pack < parts.per_plane; pack += blockDim.x) {
    const int64_t offset = blockIdx.x * parts.layout.pixels + pack * P::size;
    const P x = P::load(a.x + offset), g = P::load(a.out_gradient + offset);
    WEFT_UNROLL
    for (int j = 0; j < P::size; ++j) sum += g[j], moment += g[j] * (x[j] - moments.mean);
  }
  sum = block_reduce(sum, Sum()), moment = block_reduce(moment, Sum());
  if (threadIdx.x > 0) return;
  a.of_scale[blockIdx.x] = moment * a.formula.gain(moments.squares, parts.layout.size());
  a.of_shift[blockIdx.x] = sum;
}

template <class P>
__global__ void __launch_bounds__(most_part_threads)
    find_input_gradient(const Parts parts, const GradientArguments<typename P::Element> a) {
  const GroupLayout& layout = parts.layout;
  const auto scale_of = [&](int64_t channel) { return a.scale ? a.scale[channel] : 1; };
  Part<P> part(parts);
  begin_kernel();
  part.load(a.x);
  const Moments moments = parts.merge(a.moments + (blockIdx.x - part.index), P::size);
  float along_mean = 0, along_group = 0;
  for (int i = threadIdx.x; i < layout.channels; i += blockDim.x) {
    const float scale = scale_of(part.group % layout.groups * layout.channels + i);
    along_mean += scale * a.of_shift[part.group * layout.channels + i];
    along_group += scale * a.of_scale[part.group * layout.channels + i];
  }
  along_mean = block_reduce(along_mean, Sum());
  along_group = block_reduce(along_group, Sum()) / a.formula.gain(moments.squares, layout.size());
  const auto slopes = a.formula.slopes(moments.squares, along_mean, along_group, layout.size());
  part.for_each([&](int i) {
    const P g = P::load(a.out_gradient + part.offset(i));
    const float scale = scale_of(part.channels[i]);
    P::of([&](int j) {
      return slopes.gain * (g[j] * scale - slopes.along_mean - (part.packs[i][j] - moments.mean) * slopes.along_row);
    }).store(a.of_x + part.offset(i));
  });
}

/// Calls `bind(P{}, parts)` with the widest pack that the planes of `views` allow.
template <class Bind, class... Views>
Kernel bind_parts(const Context& context, int64_t groups, const Bind& bind, const TensorView& x,
                  const Views&... views) {
  const GroupLayout layout(x.shape, groups);
  if (layout.count == 0) return {[](const Operands&) {}};
  const auto planes = [&](const TensorView& view) { return TensorView{view.data, view.dtype, {1, layout.pixels}}; };
  Kernel kernel;
  visit_pack(x.dtype, fits_packs(layout.pixels, planes(x), planes(views)...),
             [&]<class P>(P) { kernel = bind(P{}, Parts(layout, P::size, context)); });
  return kernel;
}

template <class T>
T* data_of(const TensorView& view) {
  return static_cast<T*>(view.data);
}

template <class P, class T = typename P::Element>
Kernel bind_norm(const GroupNorm& op, const Parts& parts, const Context& context) {
  const bool held_whole = parts.count <= (capability(context) == 90 ? most_cluster_parts : 1);
  const auto run = [=, &op](const Operands& operands) {
    const auto& in = operands.inputs;
    auto* moments = held_whole ? nullptr : reinterpret_cast<Moments*>(operands.scratch);
    Grid grid = parts.grid();
    if (held_whole)
      grid.cluster = parts.count;
    else
      launch(operands.context, find_moments<P>, grid, parts, data_of<T>(in[op.x]), moments);
    launch(operands.context, normalize_groups<P>, grid, parts,
           NormArguments<T>{op.formula(), op.activation, data_of<T>(in[op.x]), data_of<float>(in[op.scale]),
                            data_of<float>(in[op.shift]), data_of<T>(operands.outputs[0]), moments});
  };
  return {run, held_whole ? 0 : parts.moments_bytes()};
}

template <class P, class T = typename P::Element>
Kernel bind_gradient(const GroupNormGradient& op, const Parts& parts) {
  const Grid planes{static_cast<unsigned>(parts.layout.count * parts.layout.channels),
                    static_cast<unsigned>(std::min<int64_t>(round_up(parts.per_plane, warp_size), most_part_threads))};
  const auto run = [=, &op](const Operands& operands) {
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
    launch(operands.context, find_moments<P>, parts.grid(), parts, a.x, moments);
    launch(operands.context, sum_planes<P>, planes, parts, a);
    launch(operands.context, find_input_gradient<P>, parts.grid(), parts, a);
  };
  return {run, parts.moments_bytes()};
}

}  // namespace
}  // namespace cuda

Kernel GroupNorm::bind_cuda(const Operands& bound) const {
  const auto bind = [&]<class P>(P, const cuda::Parts& parts) {
    return cuda::bind_norm<P>(*this, parts, bound.context);
  };
  return cuda::bind_parts(bound.context, groups, bind, bound.inputs[x]);
}

Kernel GroupNormGradient::bind_cuda(const Operands& bound) const {
  const auto bind = [&]<class P>(P, const cuda::Parts& parts) { return cuda::bind_gradient<P>(*this, parts); };
  return cuda::bind_parts(bound.context, groups, bind, bound.inputs[x], bound.inputs[out_gradient]);
}

}  // namespace weft
