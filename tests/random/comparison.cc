// The ways to run a graph, and what must hold between them.
#include "tests/random/comparison.h"

#include <array>
#include <cstring>
#include <numeric>

#include "tests/random/reference.h"
#include "weft/ops/compile.h"
#include "weft/ops/training/differentiate.h"
#include "weft/ops/training/learner.h"

namespace weft::testing {
namespace {

Variable named(const Graph& graph, Role role, const std::string& name) {
  const std::vector<Variable> variables = graph.variables(role);
  const auto found = std::ranges::find(variables, name, &Variable::name);
  return found == variables.end() ? Variable() : *found;
}

double dot(const Tensor& left, const Tensor& right) {
  const std::span<float> values = left.span<float>();
  return std::inner_product(values.begin(), values.end(), right.span<float>().begin(), 0.0);
}

/// Adds the output "NAME.slope" for each named parameter, and for each input whose name starts with "input".
void add_gradients(Graph& graph) {
  std::vector<Variable> variables;
  for (const Role role : {Role::parameter, Role::input})
    std::ranges::copy_if(graph.variables(role), std::back_inserter(variables), [&](Variable variable) {
      return role == Role::input ? variable.name().starts_with("input") : !variable.values();
    });
  const Variable result = std::ranges::find(graph.outputs(), "result", &Output::name)->variable;
  const std::vector<Variable> found = gradients(result, variables, {named(graph, Role::input, "result.gradient")});
  for (size_t i = 0; i < found.size(); ++i)
    if (found[i]) graph.output(variables[i].name() + ".slope", found[i]);
}

/// The reference has the same gradient rules as the rest. This checks them: along a random direction, the slope lies
/// between the differences to either side, which also holds at a kink.
void compare_with_differences(const RandomGraph& drawn, const Graph& differentiated, const Reference& reference) {
  constexpr float step = 1e-3f;
  Dice dice(0);
  Tensors directions;
  double slope = 0, squares = 0;
  for (const auto& [output, variable] : differentiated.outputs()) {
    if (!output.ends_with(".slope") || variable.dtype() != f32) continue;
    const Tensor &gradient = reference[output], direction = dice.floats(gradient.shape);
    slope += dot(gradient, direction), squares += dot(gradient, gradient);
    directions[output.substr(0, output.rfind('.'))] = direction;
  }
  if (squares > 1e12) return;  // A layer norm of equal values is 0 / 0, and no step is short enough.

  const Variable given = named(drawn.graph, Role::input, "result.gradient");
  const Tensor start = given ? drawn.inputs.at(given.name()).to(given.dtype()).to(f32) : Tensor::from(std::vector{1.f});
  const auto difference = [&](float length) {
    Tensors weights = drawn.weights, inputs = drawn.inputs;
    for (const auto& [name, direction] : directions) {
      Tensor& values = (weights.contains(name) ? weights : inputs).at(name);
      values = values.to(f32);
      for (const float* along = direction.span<float>().data(); float& value : values.span<float>())
        value += length * *along++;
    }
    return (dot(Reference(drawn.graph, weights, inputs)["result"], start) - dot(reference["result"], start)) / length;
  };
  const double ahead = difference(step), behind = difference(-step);
  const double rounding = 1e-5 * (1 + std::sqrt(dot(reference["result"], reference["result"]))) / step;
  EXPECT_NEAR(slope, (ahead + behind) / 2, std::abs(ahead - behind) + 0.03 * std::sqrt(squares) + rounding);
}

void expect_admitted(Reference& reference, const Tensors& found) {
  for (const auto& [name, values] : found) {
    if (values.dtype == i32) continue;  // A near tie may go either way, so these are only compared between runs.
    ASSERT_TRUE(reference.admits(name, values));
  }
}

void expect_same_bits(const Tensors& found, const Tensors& expected, const std::string& how) {
  for (const auto& [name, values] : found)
    ASSERT_EQ(std::memcmp(values.data, expected.at(name).data, values.bytes()), 0) << name << " differs " << how;
}

void compare_programs(const RandomGraph& drawn, const Graph& graph, Reference& reference, const Context& tuned,
                      const Context& general) {
  const auto compiled = [&](const Context& context, const ExecutorOptions& options) {
    Weights weights(drawn.weights);
    weights.set_final(drawn.weights.size() % 2);
    return compile(graph, context, weights, options);
  };
  Program program = compiled(tuned, {.arena = ArenaMode::poisoned});
  const Tensors first = program.run(drawn.inputs);
  expect_admitted(reference, first);
  program.run(drawn.other_inputs);
  // A GPU runs a plan directly, then captures it, and then replays it. The other batch may have outdated the first one.
  for (int count = tuned.device().is_cuda() ? 3 : 1; count > 0; --count)
    expect_same_bits(program.run(drawn.inputs), first, "in a later run");
  expect_same_bits(compiled(tuned, {.arena = ArenaMode::separate}).run(drawn.inputs), first, "in separate buffers");
  {
    SCOPED_TRACE("with no rewrites");
    expect_admitted(reference, compiled(tuned, {.rewrites = false, .arena = ArenaMode::poisoned}).run(drawn.inputs));
  }
  if (!drawn.is_differentiated) {
    // There is no bound on its error, but it must not read what it has not written.
    const Quantization kind =
        std::array{Quantization::fp8, Quantization::int8, Quantization::int8_weights}[graph.variable_count() % 3];
    if (kind != Quantization::fp8 || !tuned.device().is_cuda() || tuned.gpu().capability == 90)
      expect_same_bits(compiled(tuned, {.arena = ArenaMode::poisoned, .quantize = kind}).run(drawn.inputs),
                       compiled(tuned, {.arena = ArenaMode::separate, .quantize = kind}).run(drawn.inputs),
                       "when quantized");
  }
  SCOPED_TRACE("with general kernels");
  expect_admitted(reference, compiled(general, {.arena = ArenaMode::poisoned}).run(drawn.inputs));
}

void compare_learner(const RandomGraph& drawn, const Graph& differentiated, Reference& reference,
                     const Context& context) {
  const auto learns = [&](const std::string& name) {
    return named(drawn.graph, Role::parameter, name).dtype() == drawn.dtype && !name.ends_with('3') &&
           std::ranges::count(differentiated.outputs(), name + ".slope", &Output::name);
  };
  if (std::ranges::none_of(drawn.weights, [&](const auto& weight) { return learns(weight.first); })) return;

  for (const bool recompute : {false, true}) {
    SCOPED_TRACE(recompute ? "in a learner that recomputes" : "in a learner");
    const auto executor =
        std::make_shared<Executor>(context, drawn.weights, ExecutorOptions{.arena = ArenaMode::poisoned});
    const Learner learner(executor, drawn.graph, {.learns = learns, .recompute = recompute});
    Program program = learner.compile(drawn.graph, recompute ? Pass::backward : Pass::lone_step, "result");
    Tensors inputs = drawn.inputs;
    if (!recompute) {  // A step that moves nothing, and leaves gradients that the next one must write over.
      Tensors others = drawn.other_inputs;
      inputs[std::string(Learner::update_input)] = others[std::string(Learner::update_input)] =
          learner.update_values(0, 1);
      program.run(others);
    }
    Tensors found = program.run(inputs);
    found.erase(std::string(Learner::norm_output));
    for (const auto& [name, values] : learner.gradients()) found[name + ".slope"] = values.to(Device::cpu());
    expect_admitted(reference, found);
  }
}

}  // namespace

bool compare_all_ways(const RandomGraph& drawn, const Context& tuned, const Context& general) {
  Graph graph = drawn.graph;
  if (drawn.is_differentiated) add_gradients(graph);
  Reference reference(graph, drawn.weights, drawn.inputs);
  if (!reference.is_in_range()) return false;

  const ::testing::TestResult& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
  const int failures = result.total_part_count();
  EXPECT_NO_THROW(compare_programs(drawn, graph, reference, tuned, general));
  if (drawn.is_differentiated) {
    EXPECT_NO_THROW(compare_learner(drawn, graph, reference, tuned));
    if (drawn.dtype == f32 && !tuned.device().is_cuda()) compare_with_differences(drawn, graph, reference);
  }
  if (result.total_part_count() > failures) ADD_FAILURE() << "The graph is\n" << listing(graph);
  return true;
}

}  // namespace weft::testing
