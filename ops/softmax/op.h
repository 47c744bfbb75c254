// The one op behind the softmax and its logarithms.
#pragma once

#include <cmath>

#include "weft/ops/device_op.h"
#include "weft/ops/rows.h"

namespace weft {

struct Softmax : DeviceOp<Softmax> {
  enum Input { logits, others, indices };  ///< The last two may be absent.

  explicit Softmax(bool logarithm) : logarithm(logarithm) {}

  std::string name() const override { return logarithm ? "log_softmax" : "softmax"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{f32, inputs[inputs[indices] ? indices : logits].shape()}};
  }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int input) const override { return input == indices ? Layout::contiguous : Layout::rows; }
  bool maps_rows_of(int) const override { return true; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  bool logarithm;
};

/// A run of that op, for either device.
struct SoftmaxRows {
  SoftmaxRows(const Operands& operands, bool logarithm)
      : logits(operands.inputs[Softmax::logits]),
        others(operands.inputs[Softmax::others]),
        out(operands.outputs[0]),
        indices(static_cast<const int32_t*>(operands.inputs[Softmax::indices].data)),
        width(operands.inputs[Softmax::logits].width()),
        logarithm(logarithm) {}

  /// Writes every `step`-th of a row's results from `first` on, given the row's log-sum-exp.
  WEFT_HOST_DEVICE void write(int64_t row, float log_sum, int first, int step) const {
    if (!(fabsf(log_sum) < INFINITY)) log_sum = NAN;
    if (indices) {
      const int32_t index = indices[row];
      if (first == 0) out.data[row] = index >= 0 && index < width ? logits[row][index] - log_sum : NAN;
      return;
    }
    for (int i = first; i < width; i += step) {
      const float logprob = logits[row][i] - log_sum;
      out[row][i] = others ? log_add_exp(logprob, others[row][i]) : logarithm ? logprob : expf(logprob);
    }
  }

  WEFT_HOST_DEVICE static float log_add_exp(float a, float b) {
    return a == b ? a + logf(2) : fmaxf(a, b) + log1pf(expf(-fabsf(a - b)));
  }

  Rows<const float> logits, others;
  Rows<float> out;
  const int32_t* indices;
  int width;
  bool logarithm;
};

}  // namespace weft
