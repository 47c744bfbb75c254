// The programs of a Trainer, and the steps that are on their way.
#pragma once

#include <list>

#include "weft/tasks/training/trainee.h"
#include "weft/tasks/training/trainer.h"

namespace weft {

/// Its public calls are the Trainer's.
class Trainer::Loop {
 public:
  Loop(Trainee trainee, TrainOptions options);
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  void queue(std::span<const Batch> batches);
  StepResult collect();
  Tensors forward(const Batch& batch);
  /// From the loss, if `output` is empty.
  void backward(const std::string& output, const Tensor& gradient);
  StepResult update();
  Evaluation evaluate(const Batch& batch);
  void save_state(const std::filesystem::path& file, bool overwrite) const;
  void load_state(const std::filesystem::path& file);
  /// Makes the gradients zeros, if they are still those that the last step has applied.
  void clear_spent_gradients();

  void require_idle(std::string_view call) const;
  const Context& context() const { return trainee.executor->context(); }

  Trainee trainee;
  std::optional<Learner> learner;
  int64_t steps = 0;

  /// A step whose losses and norm are on their way to the host.
  struct Flight {
    StepResult result;
    int64_t losses = 0;
    Buffer landing;  ///< Floats: the norm, then the weighted loss of each batch.
    Marker landed;
  };
  std::list<Flight> flights;

 private:
  struct Recipe {
    Variant variant;
    Pass pass = Pass::forward;
    std::string from;  // Empty for the loss.

    auto operator<=>(const Recipe&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the `0`.
  };

  struct Launched {
    const Program& program;
    std::span<const TensorView> outputs;

    const TensorView* find(std::string_view name) const;
  };

  Program& program(const Recipe& recipe);
  /// For a caller who holds the context's lock.
  Launched launch(const Recipe& recipe, const Batch& batch, float weight, int64_t draw, std::optional<Feed> more = {});
  Tensors read(const Launched& launched) const;
  Launched launch_update(const Feed& values);
  /// Readies the first of the spare flights.
  Flight& next_flight(int64_t batches);
  /// Calls `queue_update` with the update's input when no request is using the weights, and sends that flight after
  /// it. If it throws, there has been no update.
  void apply(const std::function<Launched(const Feed&)>& queue_update);
  void clear_gradients();

  TrainOptions options_;
  std::map<Recipe, Program> programs_;
  std::optional<Program> update_;
  std::list<Flight> spare_flights_;
  std::vector<Feed> feeds_;
  int64_t draws_ = 0;  // The passes so far that have had a random key of their own.

  // Of a step that is taken in parts.
  std::optional<Batch> last_batch_;
  float last_loss_ = 0;
  bool holds_gradients_ = false;
  bool holds_spent_gradients_ = false;  // Those that a lone step has left, or one that failed.
};

}  // namespace weft
