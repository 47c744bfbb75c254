// The public face of the training loop.
#include "weft/tasks/training/trainer.h"

#include <cmath>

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

Trainer::Trainer(const Model& model, const TrainOptions& options)
    : loop_(std::make_unique<Loop>(Trainee(model, options), options)) {}
Trainer::Trainer(const Graph& graph, Weights weights, Context context, const TrainOptions& options)
    : loop_(std::make_unique<Loop>(Trainee(graph, std::move(weights), std::move(context), options), options)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

float Trainer::step(std::span<const Batch> batches) {
  loop_->require_idle("step");
  queue(batches);
  return collect().loss;
}

void Trainer::queue(std::span<const Batch> batches) { loop_->queue(batches); }
StepResult Trainer::collect() { return loop_->collect(); }
int64_t Trainer::queued() const { return std::ssize(loop_->flights); }

Tensors Trainer::forward(const Batch& batch) { return loop_->forward(batch); }
void Trainer::backward() { loop_->backward({}, {}); }
void Trainer::backward(const std::string& output, const Tensor& gradient) {
  require(!output.empty(), "backward needs the name of an output");
  loop_->backward(output, gradient);
}
StepResult Trainer::update() { return loop_->update(); }
Evaluation Trainer::evaluate(const Batch& batch) { return loop_->evaluate(batch); }

int64_t Trainer::steps() const { return loop_->steps; }
DType Trainer::dtype() const { return loop_->trainee.dtype; }

Task Trainer::task() const {
  const std::optional<Task>& task = loop_->trainee.task;
  if (!task) fail("the Trainer of a graph has no task");
  return *task;
}

Tensors Trainer::parameters() const { return host_copies(loop_->learner->parameters(), loop_->context()); }
Tensors Trainer::gradients() const {
  loop_->clear_spent_gradients();
  return host_copies(loop_->learner->gradients(), loop_->context());
}

MemoryUse Trainer::memory() const {
  const std::lock_guard lock(loop_->context());
  return loop_->trainee.executor->memory();
}

void Trainer::save_state(const std::filesystem::path& file, bool overwrite) const {
  loop_->save_state(file, overwrite);
}
void Trainer::load_state(const std::filesystem::path& file) { loop_->load_state(file); }

}  // namespace weft
