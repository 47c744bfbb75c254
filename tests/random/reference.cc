// An interpreter of graphs, which can imitate rounding.
#include "tests/random/reference.h"

#include <cmath>
#include <cstring>

#include "weft/ops/scramble.h"
#include "weft/ops/sequence/op.h"
#include "weft/runtime/require.h"

namespace weft::testing {
namespace {

constexpr int most_runs = 40;

DType widened(DType dtype) { return is_float(dtype) ? f32 : dtype; }

/// Moves each value by a hash of itself: as with rounding, equal values stay equal, and zeros and signs stay.
void jitter(const Tensor& tensor, DType dtype, int run) {
  // Float32 has room for long sums in another order, and for functions that are a few bits short.
  const float relative = dtype == bf16 ? 0x1p-7f : dtype == f16 ? 0x1p-10f : 0x1p-19f;
  const float absolute = 0x1p-24f;  // The step of the smallest f16, and that of an f32 difference of values near 1.
  const float step = run % 2 ? 0x1p-31f : -0x1p-31f;
  const uint32_t salt = scramble((run + 1) / 2);
  for (float *value = static_cast<float*>(tensor.data), *end = value + tensor.elements(); value != end; ++value) {
    uint32_t bits = 0;
    std::memcpy(&bits, value, sizeof(bits));
    if (*value == 0) continue;
    const float size = fabsf(*value), share = step * static_cast<float>(static_cast<int32_t>(scramble(bits ^ salt)));
    *value = copysignf(size + share * (relative * size + absolute), *value);
  }
}

bool stays_below(const Tensor& tensor, float limit) {
  for (float *value = static_cast<float*>(tensor.data), *end = value + tensor.elements(); value != end; ++value)
    if (!(fabsf(*value) < limit)) return false;
  return true;
}

SymbolValues sizes_of(const Graph& graph, const Tensors& inputs) {
  SymbolValues sizes;
  for (const Variable input : graph.variables(Role::input))
    for (int axis = 0; const Dim& dim : input.shape())
      sizes[dim.symbol] = inputs.at(input.name()).shape[axis++] / dim.size;
  return sizes;
}

std::vector<Tensor> run_alone(const Node& node, const std::vector<Tensor>& inputs, const SymbolValues& sizes) {
  if (const auto* op = node.as<ViewOp>()) {
    const TensorView view = op->view(inputs[0], node.outputs[0].shape().resolve(sizes)).value();
    return {Tensor::copy_of(view, view.dtype)};
  }
  static const Context context("cpu", {.threads = 1, .general_kernels = true});
  std::vector<Tensor> outputs;
  Operands operands{context, {inputs.begin(), inputs.end()}, {}, std::vector<bool>(inputs.size())};
  for (const Variable output : node.outputs) {
    const DType dtype = widened(output.dtype());
    const std::optional<int> state = node.op->updates(std::ssize(outputs));
    outputs.push_back(state ? inputs[*state].to(dtype) : Tensor(dtype, output.shape().resolve(sizes)));
    operands.outputs.push_back(outputs.back());
    if (state) operands.inputs[*state] = outputs.back();
  }
  const Kernel kernel = node.op->bind(operands);
  const Tensor scratch(DType::u8, {static_cast<int64_t>(kernel.scratch_bytes)});
  operands.scratch = static_cast<std::byte*>(scratch.data);
  kernel.run(operands);
  return outputs;
}

}  // namespace

Reference::Reference(const Graph& graph, Tensors weights, Tensors inputs)
    : graph_(graph), weights_(std::move(weights)), inputs_(std::move(inputs)) {
  exact_ = evaluate(0);
}

Tensors Reference::evaluate(int run) {
  const SymbolValues sizes = sizes_of(graph_, inputs_);
  std::map<int, Tensor> values{{Variable().id(), Tensor()}};
  const auto keep = [&](Variable variable, const Tensor& tensor, bool is_rounded) {
    if (run > 0 && is_rounded && tensor.dtype == f32) jitter(tensor, variable.dtype(), run);
    if (run == 0 && tensor.dtype == f32) is_in_range_ &= stays_below(tensor, variable.dtype() == f16 ? 1e4f : 1e15f);
    values[variable.id()] = tensor;
  };
  const auto value_of = [&](Variable variable) {
    if (!values.contains(variable.id())) {
      const Tensor given = variable.role() == Role::state   ? Tensor::from(std::vector{0})
                           : variable.role() == Role::input ? inputs_.at(variable.name())
                           : variable.values()              ? *variable.values()
                                                            : weights_.at(variable.name());
      TensorView view = given;
      if (variable.role() == Role::state)
        view.shape = variable.shape().resolve(), view.strides = Strides(view.shape.size(), 0);
      keep(variable, Tensor::copy_of(view, variable.dtype()).to(widened(variable.dtype())), true);
    }
    return values[variable.id()];
  };

  for (const Node* node : graph_.schedule()) {
    std::vector<Tensor> inputs;
    for (const Variable input : node->inputs) inputs.push_back(value_of(input));
    const std::vector<Tensor> outputs = run_alone(*node, inputs, sizes);
    // The gradient of a maximum looks for it among the inputs.
    const bool only_selects = node->as<ViewOp>() || (node->as<Pool>() && node->as<Pool>()->pooling == Pooling::max);
    for (size_t i = 0; i < outputs.size(); ++i) keep(node->outputs[i], outputs[i], !only_selects);
  }
  Tensors outputs;
  for (const auto& [name, variable] : graph_.outputs()) outputs[name] = value_of(variable).to(f32);
  return outputs;
}

Reference::Distance Reference::distance(const Tensor& found, const Tensor& expected) {
  const auto *left = static_cast<const float*>(found.data), *right = static_cast<const float*>(expected.data);
  double squares = 0, largest = 0;
  for (int64_t i = 0, count = found.elements(); i < count; ++i) {
    const double difference = fabsf(left[i] - right[i]);
    squares += difference * difference;
    if (difference > largest) largest = difference;
  }
  return {std::sqrt(squares), largest};
}

::testing::AssertionResult Reference::admits(const std::string& output, const Tensor& found) {
  const Tensor& expected = exact_.at(output);
  if (found.shape != expected.shape)
    return ::testing::AssertionFailure() << fmt::format("{} has shape {}, not {}", output, found.shape, expected.shape);
  const Distance error = distance(found.to(f32), expected), &spread = spreads_[output];
  const auto is_within = [&] { return error.length <= 2 * spread.length && error.largest <= 2 * spread.largest; };
  // The spread only grows, so runs are added only until it is wide enough.
  while (!is_within() && runs_ < most_runs)
    for (const auto& [name, values] : evaluate(++runs_)) {
      const Distance moved = distance(values, exact_.at(name));
      spreads_[name] = {std::max(spreads_[name].length, moved.length), std::max(spreads_[name].largest, moved.largest)};
    }
  if (is_within()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << fmt::format(
             "{} {} is off by {:.3g} in all and {:.3g} in one place, where rounding gave {:.3g} and {:.3g}", output,
             found.shape, error.length, error.largest, spread.length, spread.largest);
}

std::string listing(const Graph& graph) {
  const auto names = [](const std::vector<Variable>& variables) {
    std::vector<std::string> list;
    for (const Variable variable : variables) list.push_back(variable ? fmt::format("%{}", variable.id()) : "_");
    return fmt::to_string(fmt::join(list, ", "));
  };
  std::string text;
  for (const Role role : {Role::input, Role::parameter, Role::state})
    for (const Variable variable : graph.variables(role))
      if (!variable.producer())
        text += fmt::format("%{} = '{}': {}\n", variable.id(), variable.name(), variable.type());
  for (const Node* node : graph.schedule())
    text += fmt::format("{} = {} of {}: {}\n", names(node->outputs), node->op->name(), names(node->inputs),
                        node->outputs[0].type());
  for (const auto& [name, variable] : graph.outputs()) text += fmt::format("'{}' = %{}\n", name, variable.id());
  return text;
}

}  // namespace weft::testing
