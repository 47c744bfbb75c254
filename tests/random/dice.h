// The draws of one seed, and the seeds that a test runs.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <sstream>

#include "weft/memory/tensor.h"
#include "weft/runtime/split_mix.h"

namespace weft::testing {

/// Compilers order the arguments of a call differently, so no call has two that draw.
class Dice {
 public:
  explicit Dice(uint64_t seed) : key_(split_mix(seed, 0)) {}

  /// Both ends are included.
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(next() % (most - least + 1)); }
  int64_t below(int64_t count) { return between(0, count - 1); }
  bool percent(int chance) { return below(100) < chance; }

  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (int64_t i = std::ssize(items) - 1; i > 0; --i) std::swap(items[i], items[between(0, i)]);
  }

  /// Uniform, and of type f32.
  Tensor floats(const Shape& shape, float deviation = 1, float mean = 0) {
    Tensor tensor(f32, shape);
    const float step = std::sqrt(3.f) * deviation * 0x1p-31f;
    for (float *value = static_cast<float*>(tensor.data), *end = value + tensor.elements(); value != end; ++value)
      *value = mean + step * static_cast<float>(static_cast<int32_t>(next()));
    return tensor;
  }

  std::vector<int32_t> integers(int64_t count, int64_t limit) {
    std::vector<int32_t> values(count);
    for (int32_t& value : values) value = below(limit);
    return values;
  }

 private:
  uint64_t next() { return split_mix(key_, count_++); }

  uint64_t key_, count_ = 0;
};

/// Calls `body` with the first `count` seeds, or with those of WEFT_SEEDS, which is a seed or a range such as 100-199.
inline void for_each_seed(uint64_t count, const std::function<void(uint64_t)>& body) {
  uint64_t first = 0, last = count - 1;
  if (const char* asked = std::getenv("WEFT_SEEDS")) {
    std::istringstream range(asked);
    ASSERT_TRUE(range >> first) << "WEFT_SEEDS must be a number, or two with a dash between them";
    if (!(range.ignore() >> last)) last = first;
  }
  for (uint64_t seed = first; seed <= last; ++seed) {
    SCOPED_TRACE("WEFT_SEEDS=" + std::to_string(seed));
    body(seed);
  }
}

}  // namespace weft::testing
