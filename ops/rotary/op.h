// The op behind `rotary`.
#pragma once

#include <cmath>

#include "weft/ops/device_op.h"
#include "weft/ops/rotary/rotary.h"
#include "weft/ops/rows.h"

namespace weft {

struct Rotary : DeviceOp<Rotary> {
  enum Input { x, positions, frequencies };

  explicit Rotary(RotaryOptions options) : options(options) {}

  std::string name() const override;
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[x].type()}; }
  std::vector<Variable> gradient(const Backward& backward) const override;
  bool writes_rows() const override { return true; }
  Layout accepts(int input) const override { return input == x ? Layout::repeated_rows : Layout::contiguous; }
  bool maps_rows_of(int input) const override { return input != frequencies; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  RotaryOptions options;
};

/// The operands of Rotary, and its maths.
template <class T>
struct Rotation {
  RotaryOptions options;
  Rows<T> x, out;
  const int32_t* positions;
  const float* frequencies;
  int64_t pairs, heads;

  Rotation(const Operands& operands, RotaryOptions options)
      : options(options),
        x(operands.inputs[Rotary::x]),
        out(operands.outputs[0]),
        positions(static_cast<const int32_t*>(operands.inputs[Rotary::positions].data)),
        frequencies(static_cast<const float*>(operands.inputs[Rotary::frequencies].data)),
        pairs(operands.inputs[Rotary::frequencies].elements()),
        heads(operands.outputs[0].width() / options.head_size) {}

  struct Turn {
    float cosine, sine;
  };

  /// Past the last pair that turns, it is no turn.
  WEFT_HOST_DEVICE Turn turn_of(int64_t row, int pair) const {
    if (pair >= pairs) return {1, 0};
    const float angle = positions[row] * frequencies[pair];
    return {options.amplitude * cosf(angle), options.amplitude * sinf(angle)};
  }

  /// Writes pair `pair` of the heads from `head` up to `end_head`.
  WEFT_HOST_DEVICE void apply(Turn turn, int64_t row, int pair, int head, int end_head) const {
    const bool neighbours = options.interleaved || pair >= pairs;
    const auto [cosine, sine] = turn;
    for (; head < end_head; ++head) {
      const int64_t first = head * options.head_size + (neighbours ? 2 * pair : pair);
      const int64_t second = first + (neighbours ? 1 : pairs);
      const float a = static_cast<float>(x[row][first]), b = static_cast<float>(x[row][second]);
      out[row][first] = static_cast<T>(a * cosine - b * sine);
      out[row][second] = static_cast<T>(b * cosine + a * sine);
    }
  }
};

/// The rewrite rule that turns queries and keys at once, where they lie side by side.
bool merge_rotaries(Graph& graph, const Node& node);

}  // namespace weft
