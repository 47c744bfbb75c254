// Convolution on the CPU, as matrix products. The results of all samples are taken a strip at a time. For each group,
// `taps` has what each tap of the kernel reads for that strip, and `results` has the strip for each filter.
#include <algorithm>

#include "weft/memory/buffer.h"
#include "weft/ops/convolution/op.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/matmul/op.h"

namespace weft {
namespace {

class Strips {
 public:
  Strips(const Convolution& op, const Operands& bound)
      : op_(op),
        shape_(op, bound),
        window_(shape_.down.taps * shape_.across.taps),
        plane_(shape_.down.results * shape_.across.results),
        depth_(shape_.channels * window_),
        length_(choose_length()),
        product_(bind_product(bound.context)) {}

  size_t scratch_bytes() const {
    return (depth_ + shape_.filters) * length_ * sizeof(float) + product_.scratch_bytes();
  }

  void operator()(const Operands& operands) {
    const auto floats = [&](Convolution::Operand operand) {
      return static_cast<float*>(op_.view(operand, operands).data);
    };
    image_ = floats(op_.image), bias_ = floats(op_.bias), result_ = floats(op_.result);
    taps_ = reinterpret_cast<float*>(operands.scratch), results_ = taps_ + depth_ * length_;
    auto* scratch = reinterpret_cast<std::byte*>(results_ + shape_.filters * length_);
    ThreadPool& pool = operands.context.pool();
    if (op_.made != op_.result) operands.context.fill(operands.outputs[0].data, {}, operands.outputs[0].bytes());

    for (group_ = 0; group_ < shape_.groups; ++group_)
      for (begin_ = 0; begin_ < shape_.samples * plane_; begin_ += length_) {
        count_ = std::min(length_, shape_.samples * plane_ - begin_);
        float* weight = floats(op_.weight) + group_ * shape_.filters * depth_;
        if (op_.made != op_.image) pool.for_each(depth_, [&](int64_t tap) { read_tap(tap); });
        if (op_.made != op_.result) pool.for_each(shape_.filters, [&](int64_t filter) { read_results(filter); });
        if (op_.made == op_.result) {
          product_.run({weight, taps_}, {results_}, scratch);
          pool.for_each(shape_.filters, [&](int64_t filter) { write_results(filter); });
        } else if (op_.made == op_.image) {
          product_.run({weight, results_}, {taps_}, scratch);
          pool.for_each(shape_.channels, [&](int64_t channel) { add_taps(channel); });
        } else {
          product_.run({results_, taps_, nullptr, weight}, {weight}, scratch);
        }
      }
  }

 private:
  /// Strips of equal length, which fit the cache unless the product would then be too narrow to be fast.
  int64_t choose_length() const {
    constexpr int64_t cached_floats = 1 << 19, least_length = 512, step = buffer_alignment / sizeof(float);
    const int64_t total = std::max<int64_t>(shape_.samples * plane_, 1);
    const int64_t strips = ceil_div(total, std::max(cached_floats / (depth_ + shape_.filters), least_length));
    return round_up(ceil_div(total, strips), step);
  }

  Nested bind_product(const Context& context) const {
    // The pointers tell only that the operands are there, and that they are aligned as floats are.
    static float somewhere;
    const TensorView weight{&somewhere, f32, {shape_.filters, depth_}}, taps{&somewhere, f32, {depth_, length_}},
        results{&somewhere, f32, {shape_.filters, length_}};
    if (op_.made == op_.image) return bind_outer_product(context, weight, results, {}, taps);
    const auto matmul = std::make_shared<Matmul>(f32);
    if (op_.made == op_.weight) return {matmul, context, {results, taps, {}, weight}, {weight}};
    return {matmul, context, {weight, taps.transpose(0, 1), {}, {}}, {results}};
  }

  /// Cuts the strip at each multiple of `run`, and calls `body(place in the strip, which run, place in it, count)`.
  template <class Body>
  void for_each_run(int64_t run, const Body& body) const {
    for (int64_t done = 0, count = 0; done < count_; done += count) {
      const int64_t first = (begin_ + done) % run;
      count = std::min(run - first, count_ - done);
      body(done, (begin_ + done) / run, first, count);
    }
  }

  /// Calls `body(value in taps, pixel)` wherever the tap falls inside the image.
  template <class Body>
  void for_each_pixel(int64_t tap, const Body& body) const {
    const auto &down = shape_.down, &across = shape_.across;
    const int64_t tap_y = tap % window_ / across.taps, tap_x = tap % across.taps;
    for_each_run(across.results, [&](int64_t place, int64_t row, int64_t first, int64_t count) {
      const int64_t y = down.pixel(row % down.results, tap_y), x = across.pixel(first, tap_x);
      if (!down.holds(y)) return;
      const int64_t plane = (row / down.results * shape_.groups + group_) * shape_.channels + tap / window_;
      float *values = taps_ + tap * length_ + place, *pixels = image_ + (plane * down.size + y) * across.size;
      const int64_t end = std::min(count, ceil_div(across.size - x, across.stride));
      for (int64_t i = std::max<int64_t>(ceil_div(-x, across.stride), 0); i < end; ++i)
        body(values[i], pixels[x + i * across.stride]);
    });
  }

  void read_tap(int64_t tap) const {
    std::fill_n(taps_ + tap * length_, length_, 0);
    for_each_pixel(tap, [](float& value, float pixel) { value = pixel; });
  }

  void add_taps(int64_t channel) const {
    for (int64_t tap = channel * window_; tap < (channel + 1) * window_; ++tap)
      for_each_pixel(tap, [](float value, float& pixel) { pixel += value; });
  }

  float* plane_of(int64_t sample, int64_t filter) const {
    return result_ + ((sample * shape_.groups + group_) * shape_.filters + filter) * plane_;
  }

  void read_results(int64_t filter) const {
    float* values = results_ + filter * length_;
    std::fill(values + count_, values + length_, 0);
    for_each_run(plane_, [&](int64_t place, int64_t sample, int64_t first, int64_t count) {
      std::copy_n(plane_of(sample, filter) + first, count, values + place);
    });
  }

  void write_results(int64_t filter) const {
    const float *values = results_ + filter * length_, bias = bias_ ? bias_[group_ * shape_.filters + filter] : 0;
    for_each_run(plane_, [&](int64_t place, int64_t sample, int64_t first, int64_t count) {
      std::transform(values + place, values + place + count, plane_of(sample, filter) + first,
                     [bias](float value) { return value + bias; });
    });
  }

  const Convolution& op_;
  const ConvolutionShape shape_;
  const int64_t window_, plane_, depth_, length_;
  Nested product_;

  // Of the strip at hand.
  int64_t group_ = 0, begin_ = 0, count_ = 0;
  float *image_ = nullptr, *bias_ = nullptr, *result_ = nullptr, *taps_ = nullptr, *results_ = nullptr;
};

}  // namespace

Kernel Convolution::bind_cpu(const Operands& bound) const {
  const Strips strips(*this, bound);
  return cpu::widened(bound, strips, strips.scratch_bytes());
}

}  // namespace weft
