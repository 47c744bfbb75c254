// The public face of the training loop.
#include "weft/tasks/training/trainer.h"

#include <cmath>

#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/tasks/training/loop.h"

namespace weft {
namespace {

Tensors host_copies(Tensors tensors, const Context& context) {
  const std::lock_guard lock(context);
  context.wait();
  for (auto& [name, values] : tensors) values = Tensor::copy_of(values, f32);
  return tensors;
}

}  // namespace

Evaluation& Evaluation::operator+=(const Evaluation& other) {
  if (other.labels == 0) return *this;
  labels += other.labels;
  const double share = static_cast<double>(other.labels) / labels;
  loss = std::lerp(loss, other.loss, share);
  if (other.accuracy) accuracy = std::lerp(accuracy.value_or(0), *other.accuracy, share);
  return *this;
}

Trainer::Trainer(const Model& model, const TrainOptions& options) try
    : loop_(std::make_unique<Loop>(Trainee(model, options), options)) {
} catch (...) {
  rethrow_translated();
}

Trainer::Trainer(const Graph& graph, Weights weights, Context context, const TrainOptions& options) try
    : loop_(std::make_unique<Loop>(Trainee(graph, std::move(weights), std::move(context), options), options)) {
} catch (...) {
  rethrow_translated();
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

float Trainer::step(std::span<const Batch> batches) {
  loop_->require_idle("step");
  queue(batches);
  return collect().loss;
}

void Trainer::queue(std::span<const Batch> batches) try { loop_->queue(batches); } catch (...) {
  rethrow_translated();
}

StepResult Trainer::collect() try { return loop_->collect(); } catch (...) {
  rethrow_translated();
}

int64_t Trainer::queued() const { return std::ssize(loop_->flights); }

Tensors Trainer::forward(const Batch& batch) try { return loop_->forward(batch); } catch (...) {
  rethrow_translated();
}

void Trainer::backward() try { loop_->backward({}, {}); } catch (...) {
  rethrow_translated();
}

void Trainer::backward(const std::string& output, const Tensor& gradient) try {
  require(!output.empty(), "backward needs the name of an output");
  loop_->backward(output, gradient);
} catch (...) {
  rethrow_translated();
}

StepResult Trainer::update() try { return loop_->update(); } catch (...) {
  rethrow_translated();
}

Evaluation Trainer::evaluate(const Batch& batch) try { return loop_->evaluate(batch); } catch (...) {
  rethrow_translated();
}

int64_t Trainer::steps() const { return loop_->steps; }
DType Trainer::dtype() const { return loop_->trainee.dtype; }

Task Trainer::task() const {
  const std::optional<Task>& task = loop_->trainee.task;
  if (!task) fail("the Trainer of a graph has no task");
  return *task;
}

Tensors Trainer::parameters() const try {
  return host_copies(loop_->learner->parameters(), loop_->context());
} catch (...) {
  rethrow_translated();
}

Tensors Trainer::gradients() const try {
  loop_->clear_spent_gradients();
  return host_copies(loop_->learner->gradients(), loop_->context());
} catch (...) {
  rethrow_translated();
}

MemoryUse Trainer::memory() const {
  const std::lock_guard lock(loop_->context());
  return loop_->trainee.executor->memory();
}

void Trainer::save_state(const std::filesystem::path& file, bool overwrite) const try {
  loop_->save_state(file, overwrite);
} catch (...) {
  rethrow_translated();
}

void Trainer::load_state(const std::filesystem::path& file) try { loop_->load_state(file); } catch (...) {
  rethrow_translated();
}

}  // namespace weft
