// Portable steps on the CPU's threads.
#pragma once

#include <algorithm>

#include "weft/ops/portable/steps.h"

namespace weft::cpu {

void compute(const Product& product);

struct Steps {
  static constexpr bool on_gpu = false;

  const Context& context;

  template <class Body>
  void each(int64_t count, const Body& body) const {
    constexpr int tasks_per_thread = 16;
    const int64_t grain = std::max<int64_t>(1, count / (context.pool().size() * tasks_per_thread));
    context.pool().for_ranges(count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  }

  template <class Describe>
  void multiply(int64_t count, int /*rows*/, int /*columns*/, const Describe& product) const {
    context.pool().for_each(count, [&](int64_t i) { compute(product(i)); });
  }
};

}  // namespace weft::cpu
