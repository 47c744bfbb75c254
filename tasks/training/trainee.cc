// Chooses the task, the compute type, and the parameters that learn and decay.
#include "weft/tasks/training/trainee.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "weft/models/export.h"
#include "weft/models/name_map.h"
#include "weft/models/peft.h"
#include "weft/runtime/require.h"
#include "weft/tasks/loaded_model.h"

namespace weft {
namespace {

/// The parameters that may learn, each with the names that a pattern may call it by.
using Candidates = std::multimap<std::string, std::string>;

Task usual_task(const Facts& facts) {
  using enum Task;
  if (facts.head == Head::language_model) return facts.structure == Structure::decoder ? causal_lm : seq2seq;
  for (const Task task : {masked_lm, classification, token_classification, image_classification, node_classification})
    if (facts.head == head_for(task)) return task;
  return embedding;
}

std::set<std::string> frozen_among(const Candidates& candidates, const std::vector<std::string>& patterns) {
  std::set<std::string> frozen;
  for (const std::string& pattern : patterns) {
    const std::string below = pattern + ".*";
    bool matched = false;
    for (const auto& [name, alias] : candidates) {
      if (fnmatch(pattern.c_str(), alias.c_str(), 0) != 0 && fnmatch(below.c_str(), alias.c_str(), 0) != 0) continue;
      frozen.insert(name);
      matched = true;
    }
    require(matched, "freeze: '{}' matches no parameter that would learn; they have names such as '{}'", pattern,
            candidates.begin()->first);
  }
  return frozen;
}

/// A network's names tell the gain of a norm, a `weight`, from other vectors such as a layer scale. A graph's do not.
LearnerOptions choose_learning(const Candidates& candidates, const Weights& weights, const TrainOptions& options,
                               bool of_network) {
  require(!candidates.empty(), "there is no parameter to learn");
  const std::set<std::string> frozen = frozen_among(candidates, options.freeze);
  std::set<std::string> learning, decaying;
  for (const auto& [name, alias] : candidates) {
    if (!frozen.contains(name)) learning.insert(name);
    // transformers goes by name, and so also spares T5's table of position biases.
    const bool may_be_gain = weights.at(name).shape.size() < 2 && (!of_network || name.ends_with("weight"));
    if (!may_be_gain && name.find("bias") == std::string::npos) decaying.insert(name);
  }
  require(!learning.empty(), "every parameter is frozen");
  return {.optimizer = {.kind = options.optim == Optim::adamw ? Optimizer::Kind::adamw : Optimizer::Kind::sgd,
                        .beta1 = options.adam_beta1,
                        .beta2 = options.adam_beta2,
                        .epsilon = options.adam_epsilon,
                        .momentum = options.momentum,
                        .weight_decay = options.weight_decay,
                        .max_grad_norm = options.max_grad_norm},
          .learns = [learning](const std::string& name) { return learning.contains(name); },
          .decays = [decaying](const std::string& name) { return decaying.contains(name); },
          .recompute = options.gradient_checkpointing,
          .ranks = options.ranks};
}

Candidates candidates_of(const Network& network) {
  const Export names(network);
  const bool is_adapted = !network.adapters().layers.empty();
  const std::set<std::string> beside_base = adapter_parameters(network);
  const Weights weights = network.weights();
  Candidates candidates;
  for (const Parameter& parameter : network.parameters()) {
    const std::string& owner = weights.values().contains(parameter.name) ? parameter.name : parameter.tied_to;
    if (owner.empty() || !parameter.learns || (is_adapted && !beside_base.contains(owner))) continue;
    candidates.insert({{owner, owner}, {owner, names.stored_name(owner)}});
    candidates.insert({{owner, parameter.name}, {owner, names.stored_name(parameter.name)}});
  }
  return candidates;
}

Adapters choose_adapters(const Network& network, const LoraOptions& options) {
  Adapters adapters{.rank = options.r, .alpha = options.lora_alpha, .dropout = options.lora_dropout};
  const std::vector<std::string> layers = adaptable_layers(network);
  require(!layers.empty(), "the model has no linear layer that can take an adapter");
  const Export names(network);
  for (const std::string& target : options.target_modules) {
    const auto is_named = [&](const std::string& layer) {
      return ("." + layer).ends_with("." + target) || ("." + names.module_name(layer)).ends_with("." + target);
    };
    require(std::ranges::any_of(layers, is_named),
            "target_modules: '{}' names no untied linear layer of the base; they have paths such as '{}'", target,
            layers.front());
    std::ranges::copy_if(layers, std::inserter(adapters.layers, adapters.layers.end()), is_named);
  }
  if (options.target_modules.empty())
    for (const Parameter& parameter : network.parameters())
      for (const std::string& layer : layers)
        if (!parameter.in_head && parameter.name == join_names(layer, "weight")) adapters.layers.insert(layer);
  return adapters;
}

Network with_lora(const Network& network, const TrainOptions& options) {
  if (!options.lora) return network;
  const Adapters wanted = choose_adapters(network, *options.lora);
  if (network.adapters().layers.empty()) return network.with_adapters(wanted, {}, options.seed);
  require(network.adapters() == wanted, "the model has other adapters already; save it merged first");
  return network;
}

/// The same model, which is free for another Trainer once the last copy of the result is gone.
std::shared_ptr<LoadedModel> claim(const std::shared_ptr<LoadedModel>& model) {
  require(!model->has_trainer.exchange(true), "{} has a Trainer already", model->name());
  return {model.get(), [model](LoadedModel*) { model->has_trainer = false; }};
}

}  // namespace

DType training_dtype(const LoadedModel& model) {
  if (model.dtype() != f16) return model.dtype();
  const Context& context = model.context();
  return !context.device().is_cuda() || context.gpu().capability >= 80 ? bf16 : f32;
}

Trainee::Trainee(const Model& handle, const TrainOptions& options)
    : model(claim(handle.loaded())),
      executor(model, &model->executor()),
      task(options.task.value_or(usual_task(model->facts()))),
      dtype(training_dtype(*model)) {
  validate(options);
  require(executor->options().quantize == Quantization::none,
          "{}: a quantized model cannot be trained; load it without `quantize`", model->name());
  require(!model->is_ensemble(), "{}: an ensemble cannot be trained; train its members", model->name());
  require(handle.replicas() == 1, "{} has replicas, and cannot be trained; start a rank for each device",
          model->name());
  require_fit(*task, model->facts());
  const Network network = with_lora(model->network(), options);
  objective = model_objective(model->context(), network, model->source().modules().value_or(SentenceTransformer()),
                              *task, dtype, options);
  learner_options = choose_learning(candidates_of(network), network.weights(), options, true);

  // The model changes only now that the options have been accepted.
  model->expect_training();
  if (network.adapters() != model->network().adapters()) model->adapt(network);
  if (network.adapters().layers.empty()) model->base_was_trained = true;
}

Trainee::Trainee(const Graph& graph, Weights weights, Context context, const TrainOptions& options)
    : executor(std::make_shared<Executor>(std::move(context), std::move(weights))), objective(graph_objective(graph)) {
  validate(options);
  require(!options.task && !options.lora && !options.dropout && options.label_smoothing_factor == 0,
          "task, lora, dropout and label_smoothing_factor are for a Model; a graph has its own");
  Candidates candidates;
  for (const Variable parameter : graph.variables(Role::parameter)) {
    if (parameter.values()) continue;
    require(parameter.dtype() != f16, "parameter '{}' is f16, which cannot be trained; use bf16", parameter.name());
    if (parameter.dtype() == bf16) dtype = bf16;
    if (is_float(parameter.dtype())) candidates.emplace(parameter.name(), parameter.name());
  }
  learner_options = choose_learning(candidates, executor->weights(), options, false);
}

}  // namespace weft
