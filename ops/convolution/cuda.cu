// Convolution on the GPU: cuDNN's, or else a general kernel in which a thread owns one element of what is made.
#include "weft/ops/convolution/op.h"
#include "weft/ops/cuda/packs.cuh"

namespace weft {
namespace cuda {
namespace {

/// An element of a tensor of four dimensions.
struct Index {
  int64_t outer, channel, y, x;

  __device__ Index(int64_t flat, int64_t channels, int64_t height, int64_t width)
      : outer(flat / (channels * height * width)),
        channel(flat / (height * width) % channels),
        y(flat / width % height),
        x(flat % width) {}
};

template <class T>
struct Direct : ConvolutionShape {
  Convolution::Operand made;
  T *image, *weight, *result;

  __device__ void operator()(int64_t flat) const {
    if (made == Convolution::result)
      result[flat] = static_cast<T>(result_at({flat, groups * filters, down.results, across.results}));
    if (made == Convolution::image)
      image[flat] = static_cast<T>(gradient_of_pixel({flat, groups * channels, down.size, across.size}));
    if (made == Convolution::weight)
      weight[flat] = static_cast<T>(gradient_of_tap({flat, channels, down.taps, across.taps}));
  }

  __device__ float pixel(int64_t sample, int64_t channel, int64_t y, int64_t x) const {
    if (!down.holds(y) || !across.holds(x)) return 0;
    return image[((sample * groups * channels + channel) * down.size + y) * across.size + x];
  }
  __device__ float tap(int64_t filter, int64_t channel, int64_t y, int64_t x) const {
    return weight[((filter * channels + channel) * down.taps + y) * across.taps + x];
  }
  __device__ float out(int64_t sample, int64_t filter, int64_t y, int64_t x) const {
    return result[((sample * groups * filters + filter) * down.results + y) * across.results + x];
  }

  /// Adds up `term(i, y, x)` over a box, a slice at a time, which keeps the rounding small.
  template <class Term>
  __device__ static float sum(int64_t depth, int64_t height, int64_t width, const Term& term) {
    float total = 0;
    for (int64_t i = 0; i < depth; ++i)
      for (int64_t y = 0; y < height; ++y) {
        float row = 0;
        for (int64_t x = 0; x < width; ++x) row += term(i, y, x);
        total += row;
      }
    return total;
  }

  __device__ float result_at(const Index& at) const {
    const int64_t first = at.channel / filters * channels;
    return sum(channels, down.taps, across.taps, [&](int64_t channel, int64_t y, int64_t x) {
      return tap(at.channel, channel, y, x) *
             pixel(at.outer, first + channel, down.pixel(at.y, y), across.pixel(at.x, x));
    });
  }

  __device__ float gradient_of_pixel(const Index& at) const {
    // The result for which a tap reads this pixel, or -1.
    const auto reader = [](const Axis& axis, int64_t pixel, int64_t tap) {
      const int64_t distance = pixel - axis.pixel(0, tap), found = distance / axis.stride;
      return distance >= 0 && distance % axis.stride == 0 && found < axis.results ? found : -1;
    };
    const int64_t first = at.channel / channels * filters;
    return sum(filters, down.taps, across.taps, [&](int64_t filter, int64_t y, int64_t x) {
      const int64_t row = reader(down, at.y, y), column = reader(across, at.x, x);
      if (row < 0 || column < 0) return 0.f;
      return tap(first + filter, at.channel % channels, y, x) * out(at.outer, first + filter, row, column);
    });
  }

  __device__ float gradient_of_tap(const Index& at) const {
    const int64_t channel = at.outer / filters * channels + at.channel;
    return sum(samples, down.results, across.results, [&](int64_t sample, int64_t y, int64_t x) {
      return out(sample, at.outer, y, x) * pixel(sample, channel, down.pixel(y, at.y), across.pixel(x, at.x));
    });
  }
};

Kernel bind_direct(const Convolution& op, const Operands& bound) {
  return {[&op, shape = ConvolutionShape(op, bound)](const Operands& operands) {
    visit_float(op.type.dtype, [&]<class T>(T) {
      const auto data = [&](Convolution::Operand operand) { return static_cast<T*>(op.view(operand, operands).data); };
      launch_each(operands.context, operands.outputs[0].elements(),
                  Direct<T>{shape, op.made, data(op.image), data(op.weight), data(op.result)});
    });
  }};
}

/// A thread owns one pack of one plane.
template <class P, class T = typename P::Element>
struct AddBias {
  const T* bias;
  T* result;
  int64_t packs_per_plane, filters;

  __device__ void operator()(int64_t index) const {
    const P sums = P::load(result + index * P::size);
    const float term = bias[index / packs_per_plane % filters];
    P::of([&](int i) { return sums[i] + term; }).store(result + index * P::size);
  }
};

void add_bias(const TensorView& bias, const TensorView& result, const Context& context) {
  const int64_t plane = result.shape[2] * result.shape[3];
  visit_pack(result.dtype, plane * size_of(result.dtype) % pack_bytes == 0, [&]<class P>(P) {
    using T = typename P::Element;
    launch_each(
        context, result.elements() / P::size,
        AddBias<P>{static_cast<const T*>(bias.data), static_cast<T*>(result.data), plane / P::size, bias.width()});
  });
}

}  // namespace
}  // namespace cuda

Kernel Convolution::bind_cuda(const Operands& bound) const {
  Kernel product = cuda::bind_cudnn(*this, bound).value_or(cuda::bind_direct(*this, bound));
  if (!bound.inputs[bias].data) return product;
  const auto run = [run_product = product.run](const Operands& operands) {
    run_product(operands);
    cuda::add_bias(operands.inputs[bias], operands.outputs[0], operands.context);
  };
  return {run, product.scratch_bytes};
}

}  // namespace weft
