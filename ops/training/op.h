// The ops on a learner's flat buffers.
#pragma once

#include <cmath>

#include "weft/ops/device_op.h"
#include "weft/ops/indexing/op.h"
#include "weft/ops/rows.h"
#include "weft/ops/training/learner.h"

namespace weft {

/// Flat buffers and the parameters in them start at multiples of this many elements.
inline constexpr int64_t flat_alignment = 128;

/// Adds each input from `terms` on to the part of `sums` from its offset. They have one type, and no part in common.
struct Accumulate : DeviceOp<Accumulate> {
  enum Input { sums, terms };
  static constexpr size_t most_terms = 32;

  explicit Accumulate(std::vector<int64_t> offsets) : offsets(std::move(offsets)) {}

  std::string name() const override { return "accumulate"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[sums].type()}; }
  std::optional<int> updates(int) const override { return sums; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  std::vector<int64_t> offsets;
};

/// The same for a term that is an OuterProduct, which then goes there straight from its float32 sums.
struct AccumulateProduct : Op {
  enum Input { sums, left, right };

  AccumulateProduct(int64_t offset, bool replaces) : offset(offset), replaces(replaces) {}

  std::string name() const override { return "outer_product + accumulate"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[sums].type()}; }
  std::optional<int> updates(int) const override { return sums; }
  Layout accepts(int) const override { return Layout::rows; }
  Cost cost(const Operands& operands) const override;
  Kernel bind(const Operands& operands) const override;

  int64_t offset;
  bool replaces;  ///< What its part held counts as zeros.
};

/// The same for a term that is a GatherGradient, which then touches only the rows that its indices name.
struct AccumulateRows : Op {
  enum Input { sums, rows, indices };

  AccumulateRows(int64_t offset, GatherGradient of_table) : offset(offset), table(std::move(of_table)) {
    table.adds = true;
  }

  std::string name() const override { return table.name() + " + accumulate"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[sums].type()}; }
  std::optional<int> updates(int) const override { return sums; }
  Layout accepts(int input) const override { return input == rows ? Layout::repeated_rows : Layout::contiguous; }
  Kernel bind(const Operands& operands) const override;

  int64_t offset;
  GatherGradient table;
};

/// The Euclidean norm of a flat buffer.
struct FlatNorm : DeviceOp<FlatNorm> {
  std::string name() const override { return "flat_norm"; }
  std::vector<Type> infer(std::span<const Variable>) const override { return {{f32, {}}}; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;
};

/// Clips, updates, rounds into the working copy and perhaps clears the gradients, in one pass. Buffers that are not
/// needed are absent.
struct Update : DeviceOp<Update> {
  enum Input { values, norm, gradients, masters, first_moments, second_moments, working };

  Update(Optimizer optimizer, int64_t decaying, std::vector<int> buffers, bool clears)
      : optimizer(optimizer), decaying(decaying), buffers(std::move(buffers)), clears(clears) {}

  std::string name() const override { return optimizer.kind == Optimizer::Kind::adamw ? "adamw" : "sgd"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    std::vector<Type> types;
    for (const int buffer : buffers) types.push_back(inputs[buffer].type());
    return types;
  }
  std::optional<int> updates(int output) const override { return buffers[output]; }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  Optimizer optimizer;
  int64_t decaying;          ///< The elements before this one have weight decay.
  std::vector<int> buffers;  ///< The inputs from `gradients` on that are present.
  bool clears;
};

/// `Learner::update_input`.
struct UpdateValues {
  float learning_rate;
  float first_correction, second_correction;  ///< Adam's `1 - beta^step`, the second under a root.
};

/// The maths of one update.
class UpdateRule {
 public:
  WEFT_HOST_DEVICE UpdateRule(const Optimizer& optimizer, const UpdateValues& values, float norm, bool decays)
      : optimizer_(optimizer),
        rate_(values.learning_rate),
        step_size_(values.learning_rate / values.first_correction),
        second_gain_(1 / values.second_correction),
        decay_(decays ? optimizer.weight_decay : 0),
        clip_(optimizer.max_grad_norm > 0 ? fminf(1, optimizer.max_grad_norm / (norm + 1e-6f)) : 1) {}

  /// `V` is a float or a vector of them.
  template <class V>
  WEFT_HOST_DEVICE void apply(V& master, const V& raw_gradient, V& first, V& second) const {
    using std::sqrt;
    const V gradient = clip_ * raw_gradient;
    if (optimizer_.kind == Optimizer::Kind::sgd) {
      first = optimizer_.momentum * first + gradient + decay_ * master;
      master -= rate_ * first;
    } else {
      first += (1 - optimizer_.beta1) * (gradient - first);
      second = optimizer_.beta2 * second + (1 - optimizer_.beta2) * gradient * gradient;
      master = (1 - rate_ * decay_) * master - step_size_ * first / (sqrt(second) * second_gain_ + optimizer_.epsilon);
    }
  }

 private:
  Optimizer optimizer_;
  float rate_, step_size_, second_gain_, decay_, clip_;
};

}  // namespace weft
