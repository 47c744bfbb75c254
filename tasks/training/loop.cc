// Compiles a program for each kind of pass when it is first needed, launches them, and reads their results.
#include "weft/tasks/training/loop.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "weft/ops/ops.h"
#include "weft/runtime/require.h"
#include "weft/tasks/loaded_model.h"

namespace weft {
namespace {

// Embedding has programs for each size of batch.
constexpr size_t most_programs = 64;

constexpr const char *state_format = "weft-trainer", *state_version = "1";
constexpr std::string_view parameter_prefix = "parameters/", moment_prefix = "moments/";

float mean_weight(int64_t labels) { return labels ? 1 / static_cast<float>(labels) : 0; }

/// Keeps requests away from a model's weights.
std::unique_lock<WeightsMutex> lock_weights(const Trainee& trainee) {
  return trainee.model ? std::unique_lock(trainee.model->weights_mutex) : std::unique_lock<WeightsMutex>();
}

int64_t read_count(const Metadata& metadata, const std::string& key) {
  const std::string text = metadata.contains(key) ? metadata.at(key) : "";
  int64_t count = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  require(end == text.data() + text.size() && count >= 0 && count < INT64_MAX / 2, "{} is '{}', not a count", key,
          text);
  return count;
}

/// Takes from `stored` a tensor like each of `wanted`.
Tensors take_like(const Tensors& wanted, std::string_view prefix, Tensors& stored) {
  Tensors taken;
  for (const auto& [name, like] : wanted) {
    const auto entry = stored.extract(fmt::format("{}{}", prefix, name));
    require(entry && entry.mapped().shape == like.shape && entry.mapped().dtype == f32,
            "has no f32 tensor '{}' of shape {}: it is of another model or optimizer", name, like.shape);
    taken.emplace(name, entry.mapped());
  }
  return taken;
}

}  // namespace

Trainer::Loop::Loop(Trainee ready, TrainOptions options) : trainee(std::move(ready)), options_(std::move(options)) {
  const Graph graph = trainee.objective->graph({});
  const auto weights = lock_weights(trainee);
  const std::lock_guard lock(context());
  learner.emplace(trainee.executor, graph, trainee.learner_options);
}

Trainer::Loop::~Loop() {
  // Programs wait for the device as they go, and only then may the landings be freed.
  const std::lock_guard lock(context());
  programs_.clear();
  update_.reset();
  learner.reset();
}

void Trainer::Loop::require_idle(std::string_view call) const {
  require(flights.empty(), "{}: first collect the {} steps that are queued", call, flights.size());
}

const TensorView* Trainer::Loop::Launched::find(std::string_view name) const {
  const std::vector<Output>& names = program.graph().outputs();
  const auto found = std::ranges::find(names, name, &Output::name);
  return found == names.end() ? nullptr : &outputs[found - names.begin()];
}

Program& Trainer::Loop::program(const Recipe& recipe) {
  if (const auto found = programs_.find(recipe); found != programs_.end()) return found->second;
  if (programs_.size() == most_programs) programs_.clear();
  Graph graph = trainee.objective->graph(recipe.variant);
  std::string from = recipe.from.empty() ? std::string(Objective::loss_output) : recipe.from;
  if (const Variable result = output_named(graph, from); !recipe.from.empty() && result.shape().empty()) {
    // The learner starts a scalar at 1, so the caller's gradient becomes a factor.
    const Variable product = result * graph.input(from + ".gradient", result.dtype(), {});
    graph.output(from += " times its gradient", product);
  }
  return programs_.emplace(recipe, learner->compile(graph, recipe.pass, from)).first->second;
}

auto Trainer::Loop::launch(const Recipe& recipe, const Batch& batch, float weight, int64_t draw,
                           std::optional<Feed> more) -> Launched {
  Program& chosen = program(recipe);
  if (recipe.pass == Pass::backward) clear_spent_gradients();
  holds_spent_gradients_ |= recipe.pass == Pass::lone_step;
  const std::array key = {static_cast<int32_t>(options_.seed ^ (options_.seed >> 32)), static_cast<int32_t>(draw)};
  feeds_.clear();
  feeds_.push_back({random_key_input, view_of(key)});
  if (more) feeds_.push_back(std::move(*more));
  trainee.objective->feed(batch, weight, feeds_);
  return {chosen, chosen.launch(feeds_)};
}

auto Trainer::Loop::launch_update(const Feed& values) -> Launched {
  if (!update_) update_ = learner->compile_update();
  return {*update_, update_->launch({&values, 1})};
}

Tensors Trainer::Loop::read(const Launched& launched) const {
  Tensors outputs;
  for (const Output& output : launched.program.graph().outputs()) {
    const TensorView& view = *launched.find(output.name);
    context().copy(view, outputs[output.name] = Tensor(view.dtype, view.shape));
  }
  context().wait();
  const float loss = outputs.at(std::string(Objective::loss_output)).span<float>()[0];
  require(std::isfinite(loss), "the loss is {}", loss);
  return outputs;
}

auto Trainer::Loop::next_flight(int64_t batches) -> Flight& {
  const std::lock_guard lock(context());
  if (spare_flights_.empty()) spare_flights_.push_back({.landed = Marker(context())});
  Flight& flight = spare_flights_.front();
  const size_t bytes = (1 + batches) * sizeof(float);
  if (flight.landing.size() < bytes) flight.landing = Buffer::pinned(context().device(), bytes);
  flight.losses = 0;
  flight.result = {.step = steps + 1, .learning_rate = scheduled_rate(options_, steps)};
  return flight;
}

void Trainer::Loop::apply(const std::function<Launched(const Feed&)>& queue_update) {
  Flight& flight = spare_flights_.front();
  const auto weights = lock_weights(trainee);
  const std::lock_guard lock(context());
  const Tensor values = learner->update_values(flight.result.learning_rate, flight.result.step);
  learner->publish();  // Ahead of the update, since it may throw. Under these locks, nobody sees the order.
  const Launched launched = queue_update({Learner::update_input, values});
  auto* const landing = reinterpret_cast<float*>(flight.landing.data());
  context().copy(*launched.find(Learner::norm_output), {landing, f32});
  if (const TensorView* loss = launched.find(Objective::loss_output))
    context().copy(*loss, {landing + ++flight.losses, f32});
  flight.landed.place();
  flights.splice(flights.end(), spare_flights_, spare_flights_.begin());
  ++steps;
  holds_gradients_ = false;
  last_batch_.reset();
}

void Trainer::Loop::clear_gradients() {
  const std::lock_guard lock(context());
  for (const auto& [name, gradient] : learner->gradients()) context().fill(gradient.data, {}, gradient.bytes());
  context().wait();
  holds_gradients_ = holds_spent_gradients_ = false;
}

void Trainer::Loop::clear_spent_gradients() {
  if (holds_spent_gradients_) clear_gradients();
}

void Trainer::Loop::queue(std::span<const Batch> batches) {
  require(!holds_gradients_, "step: call update first, for the gradients that backward has added");
  std::vector<std::pair<const Batch*, Variant>> work;
  int64_t labels = 0;
  for (const Batch& batch : batches) {
    const Variant variant = trainee.objective->check(batch, true);
    const int64_t count = trainee.model ? batch.label_count() : 1;
    if (count > 0) work.emplace_back(&batch, variant);
    labels += count;
  }
  // Each pass of each rank has a random key of its own.
  const Ranks ranks = options_.ranks.value_or(Ranks());
  const std::vector<double> passes = ranks.gather(static_cast<double>(work.size()));
  const auto draws_before = [&](int rank) { return draws_ + std::llround(std::reduce(&passes[0], &passes[0] + rank)); };
  labels = std::llround(ranks.sum(static_cast<double>(labels)));
  require(labels > 0, "a step needs at least one label");

  const float weight = mean_weight(labels);
  Flight& flight = next_flight(std::ssize(work));
  int64_t draw = draws_before(ranks.rank());
  const auto add_gradients = [&](size_t i) {
    const std::lock_guard lock(context());
    const Launched launched = launch({work[i].second, Pass::backward}, *work[i].first, weight, draw++);
    context().copy(*launched.find(Objective::loss_output),
                   {reinterpret_cast<float*>(flight.landing.data()) + ++flight.losses, f32});
  };
  try {
    for (size_t i = 0; i + 1 < work.size(); ++i) add_gradients(i);
    if (options_.ranks) {
      const std::lock_guard lock(context());
      clear_spent_gradients();
      learner->sum_gradients(work.empty() ? std::function<void()>() : [&] { add_gradients(work.size() - 1); });
    }
    apply([&](const Feed& update) {
      if (options_.ranks) return launch_update(update);
      const Pass pass = work.size() == 1 ? Pass::lone_step : Pass::step;
      return launch({work.back().second, pass}, *work.back().first, weight, draw, update);
    });
  } catch (...) {
    holds_spent_gradients_ = true;
    throw;
  }
  draws_ = draws_before(ranks.size());
}

StepResult Trainer::Loop::collect() {
  require(!flights.empty(), "collect: no step is queued");
  const Flight& flight = flights.front();
  spare_flights_.splice(spare_flights_.end(), flights, flights.begin());
  flight.landed.wait();
  const auto* const landing = reinterpret_cast<const float*>(flight.landing.data());
  StepResult result = flight.result;
  result.grad_norm = landing[0];
  result.loss = std::accumulate(landing + 1, landing + 1 + flight.losses, result.loss);
  if (options_.ranks) result.loss = static_cast<float>(options_.ranks->sum(result.loss));
  if (std::isfinite(result.loss) && std::isfinite(result.grad_norm)) return result;
  --steps;
  fail("step {}: the loss is {} and the gradients' norm {}, and both must be finite; try a lower learning_rate",
       result.step, result.loss, result.grad_norm);
}

Tensors Trainer::Loop::forward(const Batch& batch) {
  require_idle("forward");
  last_batch_.reset();
  Variant variant = trainee.objective->check(batch, false);
  variant.exposed = true;
  const std::lock_guard lock(context());
  Tensors outputs = read(launch({variant}, batch, trainee.model ? mean_weight(batch.label_count()) : 1, draws_++));
  last_loss_ = outputs.extract(std::string(Objective::loss_output)).mapped().span<float>()[0];
  last_batch_ = batch;
  return outputs;
}

void Trainer::Loop::backward(const std::string& output, const Tensor& gradient) {
  require(!options_.ranks, "ranks take whole steps; backward and update are for one process");
  require(last_batch_, "backward needs a forward before it");
  const Batch& batch = *last_batch_;
  Variant variant = trainee.objective->check(batch, output.empty());
  variant.exposed = !output.empty();
  const std::string input = output + ".gradient";
  const std::lock_guard lock(context());
  launch({variant, Pass::backward, output}, batch, trainee.model ? mean_weight(batch.label_count()) : 1, draws_ - 1,
         Feed{input, gradient});
  context().wait();
  holds_gradients_ = true;
}

StepResult Trainer::Loop::update() {
  require(holds_gradients_, "update needs a backward before it");
  next_flight(0).result.loss = last_loss_;
  apply([&](const Feed& update) { return launch_update(update); });
  return collect();
}

Evaluation Trainer::Loop::evaluate(const Batch& batch) {
  Variant variant = trainee.objective->check(batch, true);
  variant.training = false;
  Evaluation result{.labels = trainee.model ? batch.label_count() : 1};
  if (result.labels == 0) return result;
  const std::lock_guard lock(context());
  const Tensors outputs = read(launch({variant}, batch, mean_weight(result.labels), 0));
  result.loss = outputs.at(std::string(Objective::loss_output)).span<float>()[0];
  if (const auto found = outputs.find(std::string(Objective::predictions_output)); found != outputs.end()) {
    const std::span<const int32_t> labels = trainee.objective->labels();
    const double right = std::inner_product(labels.begin(), labels.end(), found->second.span<int32_t>().begin(),
                                            int64_t{0}, std::plus(), std::equal_to());
    result.accuracy = right / result.labels;
  }
  return result;
}

void Trainer::Loop::save_state(const std::filesystem::path& file, bool overwrite) const {
  require(!holds_gradients_, "save_state: call update first, for the gradients that backward has added");
  Tensors tensors;
  {
    const std::lock_guard lock(context());
    context().wait();
    for (const auto& [name, values] : learner->parameters())
      tensors[fmt::format("{}{}", parameter_prefix, name)] = values;
    for (const auto& [name, values] : learner->moments()) tensors[fmt::format("{}{}", moment_prefix, name)] = values;
  }
  write_safetensors(file, tensors,
                    {{"format", state_format},
                     {"version", state_version},
                     {"steps", std::to_string(steps)},
                     {"draws", std::to_string(draws_)}},
                    overwrite);
}

void Trainer::Loop::load_state(const std::filesystem::path& file) {
  require_idle("load_state");
  Metadata metadata;
  Tensors stored = read_safetensors(file, &metadata);
  within(file.native(), [&] {
    require(metadata["format"] == state_format, "is not a Trainer's state");
    require(metadata["version"] == state_version, "is a Trainer's state of version '{}', and this Weft reads {}",
            metadata["version"], state_version);
    const int64_t stored_steps = read_count(metadata, "steps"), stored_draws = read_count(metadata, "draws");
    const auto weights = lock_weights(trainee);
    const std::lock_guard lock(context());
    const Tensors parameters = take_like(learner->parameters(), parameter_prefix, stored);
    const Tensors moments = take_like(learner->moments(), moment_prefix, stored);
    if (!stored.empty()) fail("has '{}', which this Trainer has no place for", stored.begin()->first);
    learner->restore(parameters, moments);
    learner->publish();
    clear_gradients();
    last_batch_.reset();
    steps = stored_steps;
    draws_ = stored_draws;
  });
}

}  // namespace weft
