// Names each constant by how it is made, and makes it with the ops' own kernels.
#include "weft/graph/constants.h"

#include "weft/graph/order.h"
#include "weft/graph/plan.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

std::string recipe_of_parameter(Variable parameter, const Weights& weights) {
  if (const Tensor* values = parameter.values())
    return fmt::format("{} {} {} as {}", values->data, values->dtype, fmt::join(values->strides, " "),
                       parameter.type());
  return fmt::format("'{}' {} as {}", parameter.name(), weights.version(parameter.name()), parameter.type());
}

/// A line for each step. They name each other by number, so a value that many read is spelled out once.
std::string recipe(Variable constant, const Weights& weights) {
  std::map<int, size_t> numbers;  // By variable.
  const auto name_of = [&](Variable variable) {
    if (!variable) return std::string();
    return variable.producer() ? std::to_string(numbers.at(variable.id())) : recipe_of_parameter(variable, weights);
  };
  std::string steps;
  for (const Node* node : inputs_first({constant.producer()})) {
    steps += node->op->recipe();
    for (const Variable input : node->inputs) steps += ", " + name_of(input);
    for (const Variable output : node->outputs) {
      numbers.emplace(output.id(), numbers.size());
      steps += " to " + to_string(output.type());
    }
    steps += '\n';
  }
  return steps + name_of(constant);
}

size_t bytes_of(Variable constant) { return constant.shape().resolve().elements() * size_of(constant.dtype()); }

Tensor load(Variable parameter, Executor& executor) {
  const Context& context = executor.context();
  const Tensor& given = parameter.values() ? *parameter.values() : executor.weights().at(parameter.name());
  require(Dims(given.shape) == parameter.shape(), "parameter '{}' has shape {}, but its values have {}",
          parameter.name(), parameter.shape(), given.shape);
  const size_t alignment = given.device.is_cuda() ? buffer_alignment : size_of(given.dtype);
  if (given.device == context.device() && given.dtype == parameter.dtype() && given.contiguous() &&
      reinterpret_cast<uintptr_t>(given.data) % alignment == 0)
    return given;
  Tensor loaded(parameter.dtype(), given.shape, context.device());
  context.copy(context.device().is_cuda() ? given : given.to(Device::cpu()), loaded);
  context.wait();
  return loaded;
}

/// Runs the nodes that `constant` needs one at a time, and keeps each value only until its last reader has run.
Tensor fold(Variable constant, Executor& executor) {
  const std::vector<const Node*> nodes = inputs_first({constant.producer()});
  std::map<int, const Node*> last_reader{{constant.id(), nullptr}};  // By variable, as `values` is.
  for (const Node* node : nodes)
    for (const Variable input : node->inputs) last_reader[input.id()] = node;

  std::map<int, Tensor> values;
  for (const Node* node : nodes) {
    std::vector<std::shared_ptr<const Tensor>> parameters;
    const auto outside = [&](Variable input) -> TensorView {
      return input.producer() ? values.at(input.id()) : *parameters.emplace_back(materialize(input, executor));
    };
    std::vector<Variable> wanted;
    std::ranges::copy_if(node->outputs, std::back_inserter(wanted),
                         [&](Variable output) { return last_reader.contains(output.id()); });
    executor.require_room(bytes_of(wanted[0]));
    Plan plan(executor.context(), {{node}, {}, wanted, outside}, {});
    const Buffer arena(executor.context().device(), plan.arena_bytes());
    plan.place_in(arena.data());
    plan.run();
    executor.context().wait();
    for (int i = 0; i < std::ssize(wanted); ++i) values[wanted[i].id()] = {plan.output(i), arena.owner()};
    for (const Variable input : node->inputs)
      if (last_reader.at(input.id()) == node) values.erase(input.id());
  }
  return values.at(constant.id());
}

}  // namespace

std::shared_ptr<const Tensor> materialize(Variable constant, Executor& executor) {
  return executor.weights().form(recipe(constant, executor.weights()), [&] {
    executor.require_room(bytes_of(constant));
    return constant.producer() ? fold(constant, executor) : load(constant, executor);
  });
}

}  // namespace weft
