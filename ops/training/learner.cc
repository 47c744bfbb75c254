// Adds the backward pass and the update to a graph, over flat buffers.
#include "weft/ops/training/learner.h"

#include <algorithm>

#include "weft/ops/checks.h"
#include "weft/ops/compile.h"
#include "weft/ops/ops.h"
#include "weft/ops/rewrites.h"
#include "weft/ops/training/accumulate.h"
#include "weft/ops/training/differentiate.h"
#include "weft/ops/training/flat_layout.h"
#include "weft/ops/training/op.h"

namespace weft {

class Learner::Buffers {
 public:
  Buffers(std::shared_ptr<Executor> shared, const Graph& original, LearnerOptions given)
      : executor(std::move(shared)), options(std::move(given)), layout(make_layout(original)) {
    const Optimizer& optimizer = options.optimizer;
    const bool adam = optimizer.kind == Optimizer::Kind::adamw;
    names = {{Update::gradients, "gradients"}, {Update::masters, "masters"}};
    if (adam || optimizer.momentum != 0) names[Update::first_moments] = adam ? "exp_avg" : "momentum_buffer";
    if (adam) names[Update::second_moments] = "exp_avg_sq";
    if (layout.dtype() != f32) names[Update::working] = "working";
    for (const auto& [buffer, name] : names) state_names_[buffer] = "learner." + name;
    require(!executor->has_state(state_name(Update::masters)), "a model can have only one trainer at a time");
  }

  ~Buffers() {
    try {
      const std::lock_guard lock(executor->context());
      for (const auto& [buffer, name] : names) executor->drop_state(state_name(buffer));
    } catch (const Error&) {  // The device has failed, and its memory goes with the executor.
    }
  }

  const std::string& state_name(int buffer) const { return state_names_.at(buffer); }

  Variable state(Graph& graph, int buffer) const {
    if (!names.contains(buffer)) return {};
    return graph.state(state_name(buffer), buffer == Update::working ? layout.dtype() : f32, {layout.size()});
  }

  std::map<std::string, Tensor> views(int buffer, const std::string& suffix = "") const {
    std::map<std::string, Tensor> views;
    const Tensor& flat = executor->state(state_name(buffer));
    for (const auto& [name, part] : layout.parts())
      views[name + suffix] = flat.slice(0, part.offset, part.offset + part.shape.elements()).reshape(part.shape);
    return views;
  }

  void fill(const std::map<std::string, Tensor>& targets, const std::map<std::string, Tensor>& values) const {
    for (const auto& [name, target] : targets) {
      const auto found = values.find(name);
      require(found != values.end(), "there are no values for '{}'", name);
      require(found->second.shape == target.shape, "'{}' has shape {}, but its values have {}", name, target.shape,
              found->second.shape);
    }
    const Context& context = executor->context();
    for (const auto& [name, target] : targets) context.copy(values.at(name), target);
    if (names.contains(Update::working))
      context.copy(executor->state(state_name(Update::masters)), executor->state(state_name(Update::working)));
    context.wait();
  }

  /// Frees the parameters for which `learns` holds, and makes the rewrites that gradients can be taken through.
  void prepare(Graph& graph, const std::function<bool(const std::string&)>& learns) const {
    for (const Variable parameter : graph.variables(Role::parameter))
      if (!parameter.values() && is_float(parameter.dtype()) && (!learns || learns(parameter.name())))
        graph.unfreeze(parameter);
    graph.prune();
    if (executor->options().rewrites) fuse_before_gradients(graph);
  }

  void add_backward(Graph& graph, const std::string& from, const std::vector<std::pair<Variable, int64_t>>& views,
                    bool replaces) const {
    const auto output = std::ranges::find(graph.outputs(), from, &Output::name);
    require(output != graph.outputs().end(), "the graph has no output named '{}' to train on", from);
    const Variable result = output->variable;
    const Variable start =
        result.shape().empty() ? Variable() : graph.input(from + ".gradient", result.dtype(), result.shape());
    std::vector<Variable> variables;
    for (const auto& [view, offset] : views) variables.push_back(view);
    const std::vector<Variable> found = weft::gradients(result, variables, {start, options.recompute});

    std::vector<PlacedGradient> placed;
    for (size_t i = 0; i < found.size(); ++i)
      if (found[i]) placed.push_back({found[i], views[i].second});
    SliceMarks marks(exchange.get());
    Variable sums = accumulate(state(graph, Update::gradients), layout, placed, marks, replaces);
    // A loss that is not finite may have finite gradients. Zero times it spoils their norm, and so stops the update.
    if (!start) sums = graph.add<Accumulate>({sums, reshape(scale(result, 0), {1})}, std::vector<int64_t>{0});
    marks.finish(sums);
  }

  void add_update(Graph& graph, bool clears = true) const {
    const Variable norm = graph.add<FlatNorm>({state(graph, Update::gradients)});
    std::vector<Variable> inputs{graph.input(std::string(update_input), f32, {sizeof(UpdateValues) / sizeof(float)}),
                                 norm};
    std::vector<int> present;
    for (int buffer = Update::gradients; buffer <= Update::working; ++buffer)
      if (inputs.emplace_back(state(graph, buffer))) present.push_back(buffer);
    graph.add<Update>(inputs, options.optimizer, layout.decaying(), present, clears);
    graph.output(std::string(norm_output), norm);
  }

  const std::shared_ptr<Executor> executor;
  const LearnerOptions options;
  const FlatLayout layout;
  std::map<int, std::string> names;  // Of the buffers that this optimizer needs, by their place in Update's inputs.
  std::map<std::string, Tensor> parameters;
  std::unique_ptr<GradientExchange> exchange;  // Null without ranks.

 private:
  FlatLayout make_layout(const Graph& original) const {
    Graph graph = original;
    prepare(graph, options.learns);
    return {graph, [&](Variable parameter) {
              return options.decays ? options.decays(parameter.name()) : parameter.shape().rank() >= 2;
            }};
  }

  std::map<int, std::string> state_names_;  // Made ahead, so that the destructor needs no memory.
};

Learner::Learner(std::shared_ptr<Executor> executor, const Graph& graph, LearnerOptions options)
    : buffers_(std::make_unique<Buffers>(std::move(executor), graph, std::move(options))) {
  Buffers& buffers = *buffers_;
  const std::lock_guard lock(buffers.executor->context());
  Graph declarations;
  for (const auto& [buffer, name] : buffers.names) buffers.executor->declare_state(buffers.state(declarations, buffer));
  buffers.parameters = buffers.views(Update::masters);
  buffers.fill(buffers.parameters, buffers.executor->weights().values());
  if (const auto& ranks = buffers.options.ranks)
    buffers.exchange =
        std::make_unique<GradientExchange>(buffers.executor->context(), *ranks, graph, buffers.layout,
                                           buffers.executor->state(buffers.state_name(Update::gradients)));
}

Learner::~Learner() = default;

Program Learner::compile(const Graph& original, Pass pass, const std::string& from) const {
  const Buffers& buffers = *buffers_;
  Graph graph = original;
  buffers.prepare(graph, [&](const std::string& name) { return buffers.layout.parts().contains(name); });
  const int read = buffers.names.contains(Update::working) ? Update::working : Update::masters;
  const auto views = buffers.layout.attach(graph, buffers.state(graph, read));
  if (pass != Pass::forward) buffers.add_backward(graph, from, views, pass == Pass::lone_step);
  if (pass >= Pass::step) buffers.add_update(graph, pass == Pass::step);
  return weft::compile(graph, buffers.executor);
}

Program Learner::compile_update() const {
  Graph graph;
  buffers_->add_update(graph);
  return weft::compile(graph, buffers_->executor);
}

void Learner::sum_gradients(const std::function<void()>& last_pass) {
  require(buffers_->exchange, "sum_gradients: the learner has no ranks");
  buffers_->exchange->sum(last_pass);
}

Tensor Learner::update_values(float learning_rate, int64_t step) const {
  require(step >= 1, "updates count from 1, not {}", step);
  const Optimizer& optimizer = buffers_->options.optimizer;
  const auto correction = [&](double beta) { return 1 - std::pow(beta, step); };
  return Tensor::from(std::vector<float>{learning_rate, static_cast<float>(correction(optimizer.beta1)),
                                         static_cast<float>(std::sqrt(correction(optimizer.beta2)))});
}

std::map<std::string, Tensor> Learner::parameters() const { return buffers_->parameters; }

std::map<std::string, Tensor> Learner::gradients() const { return buffers_->views(Update::gradients); }

std::map<std::string, Tensor> Learner::moments() const {
  std::map<std::string, Tensor> all;
  for (const int buffer : {Update::first_moments, Update::second_moments})
    if (buffers_->names.contains(buffer)) all.merge(buffers_->views(buffer, "." + buffers_->names.at(buffer)));
  return all;
}

void Learner::restore(const std::map<std::string, Tensor>& parameters, const std::map<std::string, Tensor>& moments) {
  std::map<std::string, Tensor> targets = this->moments(), values = moments;
  targets.insert(buffers_->parameters.begin(), buffers_->parameters.end());
  values.insert(parameters.begin(), parameters.end());
  buffers_->fill(targets, values);
}

void Learner::publish() { buffers_->executor->weights().replace(buffers_->parameters); }

}  // namespace weft
