// Turns graphs with a loss into training steps.
#pragma once

#include <functional>

#include "weft/graph/program.h"
#include "weft/runtime/ranks.h"

namespace weft {

/// PyTorch's maths, under its names.
struct Optimizer {
  enum class Kind { adamw, sgd };

  Kind kind = Kind::adamw;
  float beta1 = 0.9f, beta2 = 0.999f, epsilon = 1e-8f;  ///< Of AdamW.
  float momentum = 0;                                   ///< Of SGD.
  float weight_decay = 0;
  float max_grad_norm = 0;  ///< Gradients are scaled down to this norm; 0 for never.
};

struct LearnerOptions {
  Optimizer optimizer;
  /// By a parameter's name. By default all learn, and those with two or more dimensions decay.
  std::function<bool(const std::string&)> learns, decays;
  bool recompute = false;      ///< As in GradientOptions.
  std::optional<Ranks> ranks;  ///< Those that `sum_gradients` sums over.
};

/// How much of a training step a program does.
enum class Pass {
  forward,   ///< Only the graph, with the current parameters.
  backward,  ///< That, and it adds the gradients to those held.
  step,      ///< That, and the update.
  /// A faster step for one batch alone. It pays no heed to the gradients held, and leaves its own in their place.
  lone_step,
};

/// Holds the parameters that learn, in float32, with their gradients and moments: each a flat buffer in the executor's
/// state. Graphs read a copy in their own type, which the update keeps current. Calls need the context's lock.
class Learner {
 public:
  /// A program that updates takes this input, from `update_values`, and has this last output, f32 [], before clipping.
  /// After an update, the gradients start anew. If their norm is not finite, it changes nothing else.
  static constexpr std::string_view update_input = "update", norm_output = "grad_norm";

  /// Starts from the executor's weights for the parameters that `graph`'s outputs depend on. An executor can have
  /// several learners one after another, not at once.
  Learner(std::shared_ptr<Executor> executor, const Graph& graph, LearnerOptions options = {});
  ~Learner();
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;

  /// `graph` may be any with those parameters. The backward pass starts at its output `from`: at 1 for a scalar, or
  /// else at the further input `from + ".gradient"`. The program keeps the graph's outputs.
  Program compile(const Graph& graph, Pass pass, const std::string& from = "loss") const;
  Program compile_update() const;
  /// Calls `last_pass`, which launches a `Pass::backward`, and sums the gradients of all ranks as it finishes them.
  /// A rank with no pass to run gives none.
  void sum_gradients(const std::function<void()>& last_pass);
  /// For update number `step`, counted from 1.
  Tensor update_values(float learning_rate, int64_t step) const;

  // Views of the flat buffers on the device, by parameter.
  std::map<std::string, Tensor> parameters() const;
  std::map<std::string, Tensor> gradients() const;
  /// Named as in PyTorch: NAME.exp_avg and NAME.exp_avg_sq, or NAME.momentum_buffer.
  std::map<std::string, Tensor> moments() const;
  /// Copies values in under the names of `parameters` and `moments`, each of which must be there.
  void restore(const std::map<std::string, Tensor>& parameters, const std::map<std::string, Tensor>& moments);

  /// Makes the current parameters the executor's weights. Its other programs take them up at their next launch.
  /// Call it after each update; it copies nothing.
  void publish();

 private:
  class Buffers;
  std::unique_ptr<Buffers> buffers_;
};

}  // namespace weft
