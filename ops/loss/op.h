// Cross-entropy, and the kernel for its rows.
#pragma once

#include <cmath>

#include "weft/ops/device_op.h"
#include "weft/ops/rows.h"

namespace weft {

/// The loss of `x`, or with a projection, of `linear(x, projection, bias)`, whose logits it makes a chunk of rows at a
/// time. The gradients come from the same pass, so the op that gives them gives the loss too, and a rewrite keeps only
/// it.
struct Loss : Op {
  enum Input { x, labels, weights, projection, bias };
  enum Output { loss, predictions, of_x, of_projection, of_bias };

  /// It has the outputs up to `last_output`. Those of the parameters are f32.
  explicit Loss(float smoothing, Output last_output = predictions) : smoothing(smoothing), last_output(last_output) {}

  std::string name() const override {
    return last_output == predictions ? "cross_entropy" : "cross_entropy + gradients";
  }
  std::vector<Type> infer(std::span<const Variable> inputs) const override;
  std::vector<Variable> gradient(const Backward& backward) const override;
  Layout accepts(int input) const override {
    return input == x ? Layout::rows : input == projection ? Layout::matrix : Layout::contiguous;
  }
  Cost cost(const Operands& operands) const override;
  Kernel bind(const Operands& operands) const override;

  float smoothing;
  Output last_output;
};

/// A part of Loss's kernel, and never a node. The gradient is left out if there is no third output, and may overwrite
/// the logits.
struct RowLosses : DeviceOp<RowLosses> {
  explicit RowLosses(float smoothing) : smoothing(smoothing) {}

  std::string name() const override { return "row_losses"; }
  std::vector<Type> infer(std::span<const Variable>) const override { return {}; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  float smoothing;
};

/// The operands of RowLosses, and its maths.
template <class T>
struct LossRows {
  Rows<T> logits, gradient;
  const int32_t* labels;
  const float* weights;
  float* losses;
  int32_t* predictions;
  int classes;
  float smoothing;

  LossRows(const Operands& operands, float smoothing)
      : logits(operands.inputs[Loss::x]),
        gradient(operands.outputs.size() > Loss::of_x ? operands.outputs[Loss::of_x] : Rows<T>()),
        labels(static_cast<const int32_t*>(operands.inputs[Loss::labels].data)),
        weights(static_cast<const float*>(operands.inputs[Loss::weights].data)),
        losses(static_cast<float*>(operands.outputs[Loss::loss].data)),
        predictions(static_cast<int32_t*>(operands.outputs[Loss::predictions].data)),
        classes(operands.inputs[Loss::x].width()),
        smoothing(smoothing) {}

  /// NaN for a label that is no class.
  WEFT_HOST_DEVICE float logit_of_label(int64_t row) const {
    return 0 <= labels[row] && labels[row] < classes ? static_cast<float>(logits[row][labels[row]]) : NAN;
  }

  WEFT_HOST_DEVICE void finish(int64_t row, float log_sum_exp, float labelled, float sum_of_logits, int best) const {
    const float spread = smoothing == 0 ? 0 : smoothing * sum_of_logits / classes;
    losses[row] = weights[row] == 0 ? 0 : weights[row] * (log_sum_exp - (1 - smoothing) * labelled - spread);
    predictions[row] = best;
  }

  /// A logit's gradient is the row's weight times its probability less this.
  WEFT_HOST_DEVICE float target(bool is_label) const { return smoothing / classes + (is_label ? 1 - smoothing : 0); }
};

}  // namespace weft
