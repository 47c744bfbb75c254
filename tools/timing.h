// What every workload is timed with.
#pragma once

#include <cmath>
#include <random>

#include "weft/weft.h"

namespace weft::tools {

struct Measurement {
  double milliseconds = 0;  ///< The median of one call, with the wait for the device.
  double mean_milliseconds = 0;
  int calls = 0;
  size_t peak_bytes = 0;  ///< Weights, caches and the arena.
  Device device;
  DType dtype = f32;
};

/// Warms `call` up, then repeats it for about `seconds`. It must wait for the device.
Measurement time_calls(const Context& context, DType dtype, double seconds, const std::function<void()>& call);

class RandomInputs {
 public:
  std::vector<int32_t> ids(int64_t count, int64_t vocabulary_size) {
    std::vector<int32_t> drawn(count);
    for (int32_t& id : drawn) id = static_cast<int32_t>(engine_() % vocabulary_size);
    return drawn;
  }

  /// From half to one and a half times `length`.
  int32_t near(int32_t length) { return length + std::uniform_int_distribution(-length / 2, length / 2)(engine_); }

  /// Uniform, with a mean of zero.
  Tensor values(Shape shape, float deviation = 1) {
    const float reach = deviation * std::sqrt(3.0f);
    std::uniform_real_distribution<float> uniform(-reach, reach);
    Tensor drawn(f32, std::move(shape));
    for (float& value : drawn.span<float>()) value = uniform(engine_);
    return drawn;
  }

 private:
  std::minstd_rand engine_;
};

/// A graph to build op by op and then time, on the device and in the type that the options ask for.
class TimedGraph {
 public:
  explicit TimedGraph(const ModelOptions& options);

  /// An input that is fed random values, which start on the device.
  Variable input(const std::string& name, const Shape& shape);
  /// A random constant.
  Variable weight(const Shape& shape, float deviation);
  /// Times one run that makes `result`, which stays on the device.
  Measurement time(Variable result, double seconds);

 private:
  Context context_;
  DType dtype_;
  ExecutorOptions options_;
  RandomInputs random_;
  Graph graph_;
  Tensors inputs_;
};

}  // namespace weft::tools
