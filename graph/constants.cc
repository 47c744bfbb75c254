// Names each constant by how it is made, and makes it with the ops' own kernels.
#include "weft/graph/constants.h"

#include "weft/graph/plan.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

std::string recipe(Variable constant, const Weights& weights) {
  if (!constant) return "";
  if (const Tensor* values = constant.values())
    return fmt::format("{} {} {} as {}", values->data, values->dtype, fmt::join(values->strides, " "), constant.type());
  const Node* node = constant.producer();
  if (!node) return fmt::format("'{}' {} as {}", constant.name(), weights.version(constant.name()), constant.type());
  std::vector<std::string> inputs;
  for (const Variable input : node->inputs) inputs.push_back(recipe(input, weights));
  return fmt::format("{}({})[{}] as {}", node->op->recipe(), fmt::join(inputs, ", "),
                     constant.id() - node->outputs[0].id(), constant.type());
}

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

Tensor fold(Variable constant, Executor& executor) {
  std::vector<std::shared_ptr<const Tensor>> inputs;
  const auto outside = [&](Variable input) { return *inputs.emplace_back(materialize(input, executor)); };
  Plan plan(executor.context(), {{constant.producer()}, {}, {constant}, outside}, {});
  const Buffer arena(executor.context().device(), plan.arena_bytes());
  plan.place_in(arena.data());
  plan.run();
  executor.context().wait();
  return {plan.output(0), arena.owner()};
}

}  // namespace

std::shared_ptr<const Tensor> materialize(Variable constant, Executor& executor) {
  return executor.weights().form(recipe(constant, executor.weights()), [&] {
    executor.require_room(constant.shape().resolve().elements() * size_of(constant.dtype()));
    return constant.producer() ? fold(constant, executor) : load(constant, executor);
  });
}

}  // namespace weft
