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

/// How one pair turns.
struct Turn {
  float cosine = 1, sine = 0;

  WEFT_HOST_DEVICE float first(float a, float b) const { return a * cosine - b * sine; }
  WEFT_HOST_DEVICE float second(float a, float b) const { return b * cosine + a * sine; }
};

/// Where the pairs of a head lie, and by what angle they turn.
struct Pairs {
  RotaryOptions options;
  const int32_t* positions = nullptr;
  const float* frequencies = nullptr;
  int turning = 0;  ///< The pairs after these stay as they are.

  Pairs() = default;
  Pairs(RotaryOptions options, const TensorView& positions, const TensorView& frequencies)
      : options(options),
        positions(static_cast<const int32_t*>(positions.data)),
        frequencies(static_cast<const float*>(frequencies.data)),
        turning(frequencies.elements()) {}

  WEFT_HOST_DEVICE float angle(int64_t row, int pair) const { return positions[row] * frequencies[pair]; }
  /// In a head.
  WEFT_HOST_DEVICE int column(int pair, int side) const {
    return options.interleaved || pair >= turning ? 2 * pair + side : pair + side * turning;
  }
};

/// The operands of Rotary, and its maths. The output may be the input.
template <class T>
struct Rotation : Pairs {
  Rows<T> x, out;
  int64_t heads;

  Rotation(const Operands& operands, RotaryOptions options)
      : Pairs(options, operands.inputs[Rotary::positions], operands.inputs[Rotary::frequencies]),
        x(operands.inputs[Rotary::x]),
        out(operands.outputs[0]),
        heads(operands.outputs[0].width() / options.head_size) {}

  WEFT_HOST_DEVICE Turn turn_of(int64_t row, int pair) const {
    if (pair >= turning) return {};
    const float radians = angle(row, pair);
    return {options.amplitude * cosf(radians), options.amplitude * sinf(radians)};
  }

  /// Writes pair `pair` of the heads from `head` up to `end_head`.
  WEFT_HOST_DEVICE void apply(Turn turn, int64_t row, int pair, int head, int end_head) const {
    for (; head < end_head; ++head) {
      const int64_t first = head * options.head_size + column(pair, 0),
                    second = head * options.head_size + column(pair, 1);
      const float a = static_cast<float>(x[row][first]), b = static_cast<float>(x[row][second]);
      out[row][first] = static_cast<T>(turn.first(a, b));
      out[row][second] = static_cast<T>(turn.second(a, b));
    }
  }
};

/// The rewrite rule that turns queries and keys at once, where they lie side by side.
bool merge_rotaries(Graph& graph, const Node& node);

}  // namespace weft
