// The flat buffers' kernels on the GPU. A thread owns four adjacent elements.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/cuda/reduce.cuh"
#include "weft/ops/training/op.h"

namespace weft {
namespace cuda {
namespace {

constexpr int four = 4, norm_blocks = 1024, norm_threads = 256;
using Floats = Pack<float, four>;

template <class T>
struct Terms {
  struct {
    float* sums;
    const T* values;
    int64_t count;
  } each[Accumulate::most_terms];
};

/// The blocks along y each have a term.
template <class T, int Size>
__global__ void add_terms(const __grid_constant__ Terms<T> terms) {
  begin_kernel();
  const auto& term = terms.each[blockIdx.y];
  const int64_t at = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * Size;
  if (at >= term.count) return;
  const auto sum = Pack<float, Size>::load(term.sums + at);
  const auto added = Pack<T, Size>::load(term.values + at);
  sum.of([&](int i) { return sum[i] + added[i]; }).store(term.sums + at);
}

__global__ void sum_squares(const float* values, int64_t count, float* partial) {
  begin_kernel();
  float sum = 0;
#pragma unroll 4
  for (int64_t at = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * four; at < count;
       at += norm_blocks * norm_threads * four) {
    const Floats pack = Floats::load(values + at);
    sum += pack[0] * pack[0] + pack[1] * pack[1] + pack[2] * pack[2] + pack[3] * pack[3];
  }
  sum = block_reduce(sum, Sum());
  if (threadIdx.x == 0) partial[blockIdx.x] = sum;
}

__global__ void root_of_sum(const float* partial, float* norm) {
  begin_kernel();
  const float sum = block_reduce(partial[threadIdx.x], Sum());
  if (threadIdx.x == 0) *norm = sqrtf(sum);
}

template <class T>
struct UpdateFour {
  Optimizer optimizer;
  int64_t decaying;
  bool clears;
  const UpdateValues* values;
  float *norm, *gradients, *masters, *firsts, *seconds;
  T* working;

  __device__ void operator()(int64_t index) const {
    const int64_t at = index * four;
    const auto load = [&](const float* from) { return from ? Floats::load(from + at) : Floats{}; };
    Floats gradient = load(gradients), master = load(masters), first = load(firsts), second = load(seconds);
    const float length = *norm;
    const UpdateRule rule(optimizer, *values, length, at < decaying);
    if (clears) Floats{}.store(gradients + at);
    if (!isfinite(length)) return;
    WEFT_UNROLL
    for (int i = 0; i < four; ++i)
      rule.apply(master.elements[i], gradient.elements[i], first.elements[i], second.elements[i]);
    master.store(masters + at);
    if (firsts) first.store(firsts + at);
    if (seconds) second.store(seconds + at);
    if (working) Pack<T, four>::of([&](int i) { return master[i]; }).store(working + at);
  }
};

}  // namespace
}  // namespace cuda

Kernel Accumulate::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    cuda::visit_float(operands.inputs[terms].dtype, [&]<class T>(T) {
      cuda::Terms<T> list{};
      int64_t longest = 0;
      bool wide = true;
      for (size_t i = 0; i < offsets.size(); ++i) {
        const TensorView& term = operands.inputs[terms + i];
        list.each[i] = {static_cast<float*>(operands.outputs[0].data) + offsets[i], static_cast<const T*>(term.data),
                        term.elements()};
        longest = std::max(longest, term.elements());
        wide &= (offsets[i] | term.elements() | reinterpret_cast<uintptr_t>(term.data) / sizeof(T)) % cuda::four == 0;
      }
      constexpr int threads = 256;
      cuda::launch(operands.context, wide ? cuda::add_terms<T, cuda::four> : cuda::add_terms<T, 1>,
                   {{ceil_div(longest, threads * (wide ? cuda::four : 1)), std::ssize(offsets)}, threads}, list);
    });
  }};
}

Kernel FlatNorm::bind_cuda(const Operands&) const {
  const auto run = [](const Operands& operands) {
    auto* partial = reinterpret_cast<float*>(operands.scratch);
    cuda::launch(operands.context, cuda::sum_squares, {cuda::norm_blocks, cuda::norm_threads},
                 static_cast<const float*>(operands.inputs[0].data), operands.inputs[0].elements(), partial);
    cuda::launch(operands.context, cuda::root_of_sum, {1, cuda::norm_blocks}, partial,
                 static_cast<float*>(operands.outputs[0].data));
  };
  return {run, cuda::norm_blocks * sizeof(float)};
}

Kernel Update::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const auto& in = operands.inputs;
    const auto buffer = [&](int input) { return static_cast<float*>(in[input].data); };
    cuda::visit_float(in[working].dtype, [&]<class T>(T) {
      cuda::launch_each(
          operands.context, in[masters].elements() / cuda::four,
          cuda::UpdateFour<T>{optimizer, decaying, clears, static_cast<const UpdateValues*>(in[values].data),
                              buffer(norm), buffer(gradients), buffer(masters), buffer(first_moments),
                              buffer(second_moments), static_cast<T*>(in[working].data)});
    });
  }};
}

}  // namespace weft
