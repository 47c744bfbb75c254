// The ops of a conditional random field.
#pragma once

#include "weft/ops/device_op.h"

namespace weft {

/// The inputs that all of them start with. `scores` is f32 [labels + 2, labels]: the transitions, the start and the
/// end. `labels` may be absent; where one is not negative, only the paths through it count.
struct CrfInput {
  enum { logits, scores, spans, labels, count };
};

/// The labels of the best path.
struct CrfDecode : DeviceOp<CrfDecode>, CrfInput {
  std::string name() const override { return "crf_decode"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{i32, {inputs[logits].shape()[0]}}};
  }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// For each sequence, the logarithm of the sum over all paths of `exp(score)`, less that over the paths through
/// `labels`.
struct CrfLoss : DeviceOp<CrfLoss>, CrfInput {
  std::string name() const override { return "crf_loss"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{f32, {inputs[spans].shape()[0]}}};
  }
  std::vector<Variable> gradient(const Backward& backward) const override;
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// How often a path uses each logit, on average. Given `weights` [sequences], that is multiplied by them, and a second
/// output has the same for `scores`, a row for each sequence.
struct CrfExpectations : DeviceOp<CrfExpectations>, CrfInput {
  enum { weights = count };

  std::string name() const override { return "crf_expectations"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    if (!inputs[weights]) return {inputs[logits].type()};
    return {inputs[logits].type(), {f32, {inputs[spans].shape()[0], inputs[scores].shape().resolve().elements()}}};
  }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

}  // namespace weft
