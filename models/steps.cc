// Turns YAML into steps: resolves layers, expands shorthands and fills in defaults.
#include "weft/models/steps.h"

#include <algorithm>

#include "weft/models/layers/layers.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
}

const LayerType* find_built_in(std::string_view name) {
  const auto found = std::ranges::find(layer_types(), name, &LayerType::name);
  return found == layer_types().end() ? nullptr : &*found;
}

/// A map that holds `value` under `key`.
Yaml keyed(const std::string& key, Yaml value) {
  value.key = key;
  return {.kind = Yaml::Kind::map, .place = value.place, .children = {value}};
}

}  // namespace

std::string layer_name(std::string_view signature) { return trimmed(signature.substr(0, signature.find('('))); }

std::vector<std::string> comma_separated(std::string_view text) {
  std::vector<std::string> items;
  for (const std::string_view item : split_at(text, ',')) items.push_back(trimmed(item));
  return items;
}

StepReader::StepReader(const Yaml& layers, const Yaml& defaults, Names variables, Allowance& allowance)
    : defaults_(defaults), allowance_(allowance), variables_(std::move(variables)) {
  variables_.emplace_back("index");
  for (const Yaml& layer : layers.entries()) declare(layer);
  for (const Yaml& entry : defaults.entries()) {
    entry.allow_keys(keys_of(entry.key, entry), entry.key);
    entry.allow_variables(variables_);
    const LayerType* built_in = find_built_in(entry.key);
    for (const std::string& key : built_in ? built_in->branches : Names())
      if (entry[key]) entry[key].reject("'{}' holds layers, and so can have no default", key);
  }
  for (const Yaml& layer : layers.entries()) {
    Composite& composite = composites_.at(layer_name(layer.key));
    Names visible = variables_;
    visible.insert(visible.end(), composite.parameters.begin(), composite.parameters.end());
    composite.steps = read(layer, visible);
  }
}

void StepReader::declare(const Yaml& layer) {
  const std::string name = layer_name(layer.key);
  if (find_built_in(name) || composites_.contains(name)) layer.reject("there is already a layer '{}'", name);
  Composite& composite = composites_[name];
  const size_t open = layer.key.find('(');
  if (open == std::string::npos) return;
  if (!layer.key.ends_with(')')) layer.reject("'{}' lacks its closing bracket", layer.key);
  if (layer.key.ends_with("()")) return;
  for (const std::string& item : comma_separated(layer.key.substr(open + 1, layer.key.size() - open - 2))) {
    const size_t equals = item.find('=');
    const std::string parameter = trimmed(item.substr(0, equals));
    if (parameter.empty() || std::ranges::count(keys_of(name, layer), parameter))
      layer.reject("{} cannot have a further parameter '{}'", name, parameter);
    composite.parameters.push_back(parameter);
    if (equals == std::string::npos) continue;
    Yaml& fallback = composite.defaults[parameter];
    fallback = {.kind = Yaml::Kind::scalar, .place = layer.place, .text = trimmed(item.substr(equals + 1))};
    within(layer.place, [&] { fallback.expression.emplace(fallback.text); });
    fallback.allow_variables(variables_);
  }
}

StepReader::Names StepReader::keys_of(const std::string& layer, const Yaml& mention) const {
  Names keys;
  if (const LayerType* built_in = find_built_in(layer)) {
    keys = built_in->arguments;
    keys.insert(keys.end(), built_in->branches.begin(), built_in->branches.end());
  } else if (composites_.contains(layer)) {
    keys = composites_.at(layer).parameters;
  } else {
    Names known;
    for (const LayerType& type : layer_types()) known.push_back(type.name);
    for (const auto& [name, composite] : composites_) known.push_back(name);
    mention.reject("there is no layer '{}'{}", layer, suggestion(layer, known));
  }
  if (!std::ranges::count(keys, "name")) keys.emplace_back("name");
  keys.emplace_back("if");
  return keys;
}

Steps StepReader::read(const Yaml& steps, const Names& variables) const {
  Steps result;
  for (const Yaml& step : steps.items()) result.push_back(read_step(step, variables));
  return result;
}

Step StepReader::read_step(const Yaml& yaml, const Names& variables) const {
  using enum Yaml::Kind;
  if (yaml.kind == list) return read_step(keyed("group", yaml), variables);
  if (yaml.kind != scalar && yaml.children.size() != 1)
    yaml.reject("expected one layer, as in `- linear: {{size: 8}}`, but found {} keys", yaml.children.size());
  Step step{.place = yaml.place, .layer = yaml.kind == scalar ? yaml.text : yaml.children.front().key};
  step.built_in = find_built_in(step.layer);
  const Names keys = keys_of(step.layer, yaml);

  Yaml given = yaml.kind == scalar ? Yaml() : yaml.children.front();
  if (given.kind == scalar || given.kind == list) given = keyed(given.kind == list ? "layers" : keys.front(), given);
  given.allow_keys(keys, step.layer);
  for (const Yaml& entry : given.entries()) {
    if (step.built_in && std::ranges::count(step.built_in->branches, entry.key)) {
      step.branches[entry.key] = read(entry, variables);
    } else {
      entry.allow_variables(variables);
      step.arguments[entry.key] = entry;
    }
  }
  for (const Yaml& entry : defaults_[step.layer].entries()) step.arguments.emplace(entry.key, allowance_.copy(entry));
  if (step.built_in) return step;

  const Composite& composite = composites_.at(step.layer);
  for (const auto& [key, fallback] : composite.defaults) step.arguments.emplace(key, allowance_.copy(fallback));
  for (const std::string& parameter : composite.parameters)
    if (!step.arguments.contains(parameter)) yaml.reject("{} needs '{}'", step.layer, parameter);
  return step;
}

}  // namespace weft
