// Evaluates and checks the arguments of layers.
#include "weft/models/layers/layers.h"

#include <algorithm>
#include <cmath>

#include "weft/formats/json.h"
#include "weft/runtime/spelling.h"

namespace weft {

const std::vector<LayerType>& layer_types() {
  static const std::vector<LayerType> types = [] {
    std::vector<LayerType> all;
    for (const auto family : {flow_layers, row_layers, embedding_layers, image_layers, attention_layers, rotary_layers,
                              node_layers, crf_layers})
      std::ranges::move(family(), std::back_inserter(all));
    return all;
  }();
  return types;
}

Variable LayerCall::input() const {
  require(x, "{} has no input; a stack starts with `embedding`, `features` or `patches`", step.layer);
  return x;
}

std::string LayerCall::describe(std::string_view key) const {
  const auto found = step.arguments.find(key);
  const bool computed = found != step.arguments.end() && found->second.expression;
  return fmt::format("{}: {}{}", step.layer, key, computed ? " (" + found->second.text + ")" : "");
}

Json LayerCall::value(std::string_view key) const {
  const auto found = step.arguments.find(key);
  if (found == step.arguments.end()) return nullptr;
  return assembly.allowance.evaluate(found->second, [&](const std::string& name) {
    return (locals.contains(name) ? locals : assembly.variables()).at(name);
  });
}

template <class T>
std::optional<T> LayerCall::find(std::string_view key) const {
  const Json given = value(key);
  if (given.is_null()) return std::nullopt;
  // A layer in a list is named by a number.
  if constexpr (std::is_same_v<T, std::string>)
    if (given.is_number_integer()) return given.dump();
  T result = within(describe(key), [&] { return as<T>(given); });
  if constexpr (std::is_same_v<T, double>)
    require(std::abs(result) <= std::numeric_limits<float>::max(), "{} is {}, beyond float32", describe(key), result);
  return result;
}

template std::optional<bool> LayerCall::find(std::string_view) const;
template std::optional<int64_t> LayerCall::find(std::string_view) const;
template std::optional<double> LayerCall::find(std::string_view) const;
template std::optional<std::string> LayerCall::find(std::string_view) const;

int64_t LayerCall::size(std::string_view key, std::optional<int64_t> fallback, int64_t least) const {
  const auto size = get<int64_t>(key, fallback);
  require(size >= least && size <= max_dimension, "{} must be from {} to {}, not {}", describe(key), least,
          max_dimension, size);
  return size;
}

double LayerCall::positive(std::string_view key, std::optional<double> fallback) const {
  const auto number = get<double>(key, fallback);
  require(static_cast<float>(number) > 0, "{} must be above 0 as a float32, not {}", describe(key), number);
  return number;
}

double LayerCall::rate(std::string_view key) const {
  const auto rate = get<double>(key, 0);
  require(rate >= 0 && static_cast<float>(rate) < 1, "{} must be at least 0 and below 1, not {}", describe(key), rate);
  return rate;
}

Initializer LayerCall::initializer(const Shape& shape, std::optional<double> fallback) const {
  const Json given = value("init");
  if (given == "xavier" || (given.is_null() && !fallback))
    return {Initializer::Kind::uniform, std::sqrt(6.0 / static_cast<double>(shape.front() + shape.back()))};
  const auto deviation = get<double>("init", fallback);
  require(deviation >= 0, "{} is a standard deviation, and cannot be {}", describe("init"), deviation);
  return {Initializer::Kind::normal, deviation};
}

size_t LayerCall::choose(std::string_view key, const std::vector<std::string>& names) const {
  const auto name = get<std::string>(key, names.front());
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  const std::string hint = suggestion(name, names);
  fail("{} is {}, which is not implemented{}", describe(key), excerpt(name),
       hint.empty() ? fmt::format("; these are: {}", fmt::join(names, ", ")) : hint);
}

Variable LayerCall::weight(const Shape& shape, const Initializer& initializer) const {
  const auto tied = find<std::string>("tied");
  return assembly.parameter({"weight", shape, initializer, tied ? join_names(*tied, "weight") : ""});
}

Variable LayerCall::bias(int64_t size) const {
  if (!get("bias", true)) return {};
  return assembly.parameter({.name = "bias", .shape = {size}, .tied_to = get<std::string>("tied_bias", "")});
}

const Steps& LayerCall::branch(std::string_view key) const {
  require(has_branch(key), "{} needs '{}'", step.layer, key);
  return step.branches.find(key)->second;
}

Variable LayerCall::run(std::string_view key, Variable start) const {
  for (const Step& inner : branch(key)) start = assembly.run(inner, locals, start);
  return start;
}

}  // namespace weft
