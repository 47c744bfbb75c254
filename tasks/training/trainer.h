// Trains a model in place, or any graph with a loss.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "weft/tasks/training/collator.h"
#include "weft/tasks/training/options.h"
#include "weft/tasks/training/starting_model.h"

namespace weft {

struct StepResult {
  int64_t step = 0;  ///< Counted from 1.
  float loss = 0;    ///< The mean over all of the step's labels, before its update.
  double learning_rate = 0;
  float grad_norm = 0;  ///< Before clipping.
};

struct Evaluation {
  double loss = 0;  ///< The mean over the labels.
  int64_t labels = 0;
  std::optional<double> accuracy;  ///< The share of labels with the highest logit. Not for regression or a Graph.

  /// Makes this the evaluation of both.
  Evaluation& operator+=(const Evaluation& other);
};

/// Computes in the model's type, over f32 master weights, but in bf16 where that is f16: so by default in f32 on the
/// CPU and in bf16 on the GPU.
/// One thread at a time may call it, while others use the model. A loss or gradient norm that is not finite is an
/// error, and that step leaves the weights as they were.
class Trainer {
 public:
  /// The model, and every copy of its handle, answers with the new weights after each update. It can have one Trainer
  /// at a time.
  explicit Trainer(const Model& model, const TrainOptions& options = {});
  /// Trains the named parameters of `graph`, from `weights`, on its scalar output "loss". It reads `Batch::tensors`.
  Trainer(const Graph& graph, Weights weights, Context context, const TrainOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// Forward, backward and update. Returns the loss.
  float step(const Batch& batch) { return step({&batch, 1}); }
  /// One update from several batches, each weighted by its count of labels: the gradient of one joined batch.
  float step(std::span<const Batch> batches);

  /// The same without waiting, so that the device is never idle. The batches may be dropped at once, except for
  /// tensors on the device, which must last until the step is collected.
  void queue(std::span<const Batch> batches);
  /// Waits for the oldest queued step. If it throws, the steps queued after that one have still been taken.
  StepResult collect();
  /// How many steps are queued and not collected. `step`, `forward` and `load_state` need it to be 0.
  int64_t queued() const;

  /// A step in parts. `forward` returns the graph's outputs on the host. A model's are "loss", "logits" and, for
  /// embedding, "embeddings"; without labels its loss is 0.
  Tensors forward(const Batch& batch);
  /// Adds the gradients of the loss of the last `forward`. It runs that pass again, with the same dropout masks.
  void backward();
  /// The same from a caller's `gradient` of any of those outputs.
  void backward(const std::string& output, const Tensor& gradient);
  /// Applies the gradients that were added, and clears them. The loss is that of the last `forward`.
  StepResult update();

  /// With no dropout or label smoothing, and no change to anything. A Graph runs as it is.
  Evaluation evaluate(const Batch& batch);

  /// The updates so far, queued ones included.
  int64_t steps() const;
  /// Throws for a Graph.
  Task task() const;
  DType dtype() const;
  /// Copies on the host, in f32, for the parameters that learn.
  Tensors parameters() const;
  Tensors gradients() const;
  /// The device's memory in use, in bytes.
  MemoryUse memory() const;

  /// Writes one safetensors file, atomically, with the parameters that learn, their moments and the counters. A
  /// Trainer that was made like this one, from the same starting model, goes on from it with the same bits.
  void save_state(const std::filesystem::path& file, bool overwrite = false) const;
  void load_state(const std::filesystem::path& file);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace weft
