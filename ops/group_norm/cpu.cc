// The group norm on the CPU, and its gradient. A task owns one group of one sample.
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/group_norm/op.h"

namespace weft {
namespace {

using cpu::array;

/// The sum of an Eigen expression. A group may have millions of terms, of which float32 would lose the last.
template <class Terms>
double long_sum(const Terms& terms) {
  constexpr int64_t run = 256;
  double sum = 0;
  for (int64_t begin = 0; begin < terms.size(); begin += run)
    sum += terms.segment(begin, std::min(run, terms.size() - begin)).sum();
  return sum;
}

struct Moments {
  float mean, squares;

  Moments(const float* x, int64_t size)
      : mean(long_sum(array(x, size)) / size), squares(long_sum((array(x, size) - mean).square())) {}
};

float* floats(const TensorView& view) { return static_cast<float*>(view.data); }

void normalize(const Operands& operands, const GroupNorm& op, const GroupLayout& layout) {
  const float *x = floats(operands.inputs[op.x]), *scale = floats(operands.inputs[op.scale]),
              *shift = floats(operands.inputs[op.shift]);
  const int64_t pixels = layout.pixels;
  operands.context.pool().for_each(layout.count, [&](int64_t group) {
    const Moments moments(x + group * layout.size(), layout.size());
    const float gain = op.formula().gain(moments.squares, layout.size());
    for (int64_t i = 0; i < layout.channels; ++i) {
      const int64_t start = (group * layout.channels + i) * pixels, channel = group % op.groups * layout.channels + i;
      float* out = floats(operands.outputs[0]) + start;
      array(out, pixels) = (array(x + start, pixels) - moments.mean) * (gain * (scale ? scale[channel] : 1)) +
                           (shift ? shift[channel] : 0);
      if (op.silu) cpu::apply({Activation::silu}, out, nullptr, out, pixels);
    }
  });
}

void find_gradients(const Operands& operands, const GroupNormGradient& op, const GroupLayout& layout) {
  const auto &in = operands.inputs, &out = operands.outputs;
  const float* scale = floats(in[op.scale]);
  const auto plane_of = [&](const TensorView& view, int64_t plane) {
    return array(floats(view) + plane * layout.pixels, layout.pixels);
  };
  const auto scale_of = [&](int64_t plane) { return scale ? scale[plane % (op.groups * layout.channels)] : 1; };
  operands.context.pool().for_each(layout.count, [&](int64_t group) {
    const Moments moments(floats(in[op.x]) + group * layout.size(), layout.size());
    const float gain = op.formula().gain(moments.squares, layout.size());
    const int64_t first = group * layout.channels, end = first + layout.channels;
    double along_mean = 0, along_group = 0;
    for (int64_t plane = first; plane < end; ++plane) {
      const auto g = plane_of(in[op.out_gradient], plane);
      const double sum = long_sum(g), moment = long_sum(g * (plane_of(in[op.x], plane) - moments.mean));
      floats(out[op.of_scale])[plane] = moment * gain, floats(out[op.of_shift])[plane] = sum;
      along_mean += sum * scale_of(plane), along_group += moment * scale_of(plane);
    }
    const auto slopes = op.formula().slopes(moments.squares, along_mean, along_group, layout.size());
    for (int64_t plane = first; plane < end; ++plane)
      plane_of(out[op.of_x], plane) =
          gain * (plane_of(in[op.out_gradient], plane) * scale_of(plane) - slopes.along_mean -
                  (plane_of(in[op.x], plane) - moments.mean) * slopes.along_row);
  });
}

}  // namespace

Kernel GroupNorm::bind_cpu(const Operands& bound) const {
  const GroupLayout layout(bound.inputs[x].shape, groups);
  return cpu::widened(bound, [=, this](const Operands& operands) { normalize(operands, *this, layout); });
}

Kernel GroupNormGradient::bind_cpu(const Operands& bound) const {
  const GroupLayout layout(bound.inputs[x].shape, groups);
  return cpu::widened(bound, [=, this](const Operands& operands) { find_gradients(operands, *this, layout); });
}

}  // namespace weft
