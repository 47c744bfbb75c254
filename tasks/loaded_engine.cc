// Opens an engine with a model's options, and runs it.
#include "weft/tasks/loaded_engine.h"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "weft/models/engine.h"
#include "weft/ops/compile.h"
#include "weft/ops/sequence/op.h"
#include "weft/runtime/require.h"
#include "weft/tasks/replicas.h"

namespace weft {
namespace {

Program open(const std::string& name, const ModelOptions& options) {
  require(options.definition.empty() && options.architecture.empty() && options.config.empty() &&
              options.base_model.empty() && !options.random_weights,
          "{}: an engine has its graph and its weights, and takes no definition, config or other weights", name);
  require(device_list(options.device).size() == 1, "{}: an engine runs on one device, not a list", name);
  require(options.threads >= 0, "threads must not be negative");
  const Engine engine(name, options.threads);
  const Context context(options.device, {.threads = options.threads, .stream = options.stream, .log = options.log});
  return within(name, [&] {
    return compile(engine.graph, context, engine.weights,
                   {.memory_limit = options.memory_limit, .quantize = options.quantize, .profile = options.profile});
  });
}

/// The size of `dim` in a run with `inputs`, if they tell it.
std::optional<int64_t> size_in(const Dim& dim, const Graph& graph, const Tensors& inputs) {
  if (dim.fixed()) return dim.size;
  for (const Variable input : graph.variables(Role::input))
    if (const auto given = inputs.find(input.name()); given != inputs.end())
      for (int axis = 0; axis < std::min(input.shape().rank(), given->second.shape.rank()); ++axis)
        if (const Dim& known = input.shape()[axis]; known.symbol == dim.symbol)
          return Shape{given->second.shape[axis] / known.size, dim.size}.elements();
  return std::nullopt;
}

/// `pack` would cut such lengths without a word.
void require_fitting(const std::string& name, const Tensor& lengths, int64_t rows) {
  for (int64_t left = rows; const int64_t length : lengths.values<int64_t>()) {
    require(length >= 0, "input '{}' has a length of {}", name, length);
    require((left -= length) >= 0, "the lengths in input '{}' add up to more than the {} rows", name, rows);
  }
}

}  // namespace

bool is_engine_file(const std::string& name) {
  std::error_code ignored;
  if (name.ends_with(".weft")) return !std::filesystem::is_directory(name, ignored);
  if (!std::filesystem::is_regular_file(name, ignored)) return false;
  std::string start(256, '\0');
  std::ifstream(name, std::ios::binary).read(start.data(), std::ssize(start));
  return start.find(R"("format":"weft-engine")") != std::string::npos;
}

LoadedEngine::LoadedEngine(const std::string& name, const ModelOptions& options) : program_(open(name, options)) {
  require(options.dtype.value_or(dtype()) == dtype(), "{}: an engine computes in the type of its graph, which is {}",
          name, dtype());
}

DType LoadedEngine::dtype() const {
  for (const Role role : {Role::input, Role::parameter})
    for (const Variable variable : program_.graph().variables(role))
      if (is_float(variable.dtype())) return variable.dtype();
  return f32;
}

PlanSummary LoadedEngine::summarize(int64_t batch, int64_t length) {
  SymbolValues sizes;
  for (const Variable input : program_.graph().variables(Role::input))
    for (const Dim& dim : input.shape()) sizes.emplace(dim.symbol, dim == input.shape().front() ? batch : length);
  return program_.summarize(sizes);
}

Tensors LoadedEngine::forward(const Tensors& inputs) {
  for (const Variable input : program_.graph().variables(Role::input)) {
    const auto given = inputs.find(input.name());
    if (given == inputs.end()) continue;
    require(is_float(input.dtype()) || !is_float(given->second.dtype), "input '{}' must hold integers, not {}",
            input.name(), given->second.dtype);
    for (const Node* user : input.users())
      if (const auto* packing = user->as<PackSequences>())
        if (const std::optional<int64_t> rows = size_in(packing->tokens, program_.graph(), inputs))
          require_fitting(input.name(), given->second, *rows);
  }
  Tensors outputs = program_.run(inputs);
  const auto is_finite = [](float value) { return std::isfinite(value); };
  for (const auto& [name, values] : outputs)
    require(!is_float(values.dtype) || std::ranges::all_of(values.values<float>(), is_finite),
            "the output '{}' is not finite", name);
  return outputs;
}

}  // namespace weft
