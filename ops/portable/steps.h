// A float32 kernel that is written once for both devices, as a series of steps. `Steps` is cpu::Steps or cuda::Steps:
//
//   each(count, body)                          a team calls `body(i)`, for each i below `count`
//   multiply(count, rows, columns, product)    computes each `product(i)`, whose result has at most that size
//
// A step sees all that the steps before it wrote.
#pragma once

#include "weft/memory/buffer.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/portable/vectors.h"

#define WEFT_STEP [=] WEFT_HOST_DEVICE

namespace weft {

/// A part of a matrix, which may be read as its transpose.
struct Submatrix {
  float* data = nullptr;
  int rows = 0, columns = 0;
  int64_t stride = 0;
  bool is_transposed = false;

  WEFT_HOST_DEVICE Submatrix transposed() const { return {data, columns, rows, stride, !is_transposed}; }
  WEFT_HOST_DEVICE float& operator()(int row, int column) const {
    return is_transposed ? data[column * stride + row] : data[row * stride + column];
  }
};

/// `out = factor * left * right`, in which at most one of the two is transposed. An empty one does nothing.
struct Product {
  Submatrix out, left, right;
  float factor = 1;
  bool adds = false;  ///< To what `out` holds. The factor must then be 1.
};

/// Cuts arrays out of a kernel's scratch. While an op is being bound, it only counts.
class Carver {
 public:
  explicit Carver(std::byte* scratch) : scratch_(scratch) {}

  template <class T = float>
  T* take(int64_t count) {
    const size_t offset = bytes_;
    bytes_ += round_up(count * sizeof(T), buffer_alignment);
    return scratch_ ? reinterpret_cast<T*>(scratch_ + offset) : nullptr;
  }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* scratch_;
  size_t bytes_ = 0;
};

/// `Work(operands, op)` holds the operands, widened to float32, and a Carver `scratch`.
template <class Op, class Steps, class Work>
Kernel bind_steps(const Op& op, const Operands& bound, void (*run)(const Steps&, const Work&)) {
  const auto run_wide = [&op, run](const Operands& operands) { run(Steps{operands.context}, Work(operands, op)); };
  return cpu::widened(bound, run_wide, Work(bound, op).scratch.bytes());
}

}  // namespace weft
