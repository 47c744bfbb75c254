// Decides what a saved network may claim to be, and writes it.
#include "weft/models/export.h"

#include <algorithm>

#include "weft/formats/file.h"
#include "weft/formats/json.h"
#include "weft/models/assembler.h"
#include "weft/models/layers/attention_kind.h"

namespace weft {
namespace {

constexpr std::string_view own_type_prefix = "weft-";

void erase_sections(Yaml& root, std::initializer_list<std::string_view> keys) {
  std::erase_if(root.children, [&](const Yaml& section) { return std::ranges::count(keys, section.key) > 0; });
}

std::string maths_of(Yaml root) {
  erase_sections(root, {"version", "model_type", "extends", "config", "needs_bf16_range", "formats"});
  return root.to_text();
}

/// The built-in definition whose class in transformers computes what `definition` does with `config`.
std::optional<Definition> find_standard(const Definition& definition, const Json& config) {
  const Yaml& peer = definition.source["transformers"];
  if (!peer["class"] || !peer["model_type"] || !built_in_texts().contains(peer["model_type"].word())) return {};
  Definition standard = Definition::built_in(peer["model_type"].word());
  if (maths_of(standard.source) != maths_of(definition.source) || switches_attention(config)) return {};
  for (const Yaml& item : peer["fixed"].items()) {
    const std::string& key = item.word();
    if (!standard.let[key] && config.value(key, Json()) != standard.config[key].evaluate({})) return {};
  }
  return standard;
}

}  // namespace

Export::Export(Network network) : network_(std::move(network)) {
  const Blueprint& blueprint = network_.blueprint();
  const Definition& definition = blueprint.definition;
  architecture_ = blueprint.head.ending.empty() ? "Model" : blueprint.head.ending;
  for (const Parameter& parameter : network_.parameters())
    if (!parameter.in_head) body_.insert({first_part(parameter.name), first_part(parameter.tied_to)});

  const std::optional<Definition> standard = find_standard(definition, network_.config());
  standard_ = standard.has_value();
  if (!standard) {
    const std::string& own = definition.model_type;
    model_type_ = own.starts_with(own_type_prefix) ? own : fmt::format("{}{}", own_type_prefix, own);
    return;
  }
  const Yaml& peer = definition.source["transformers"];
  model_type_ = standard->model_type;
  // Later names of one kind, such as ForPreTraining, are classes with further heads that Weft does not keep.
  if (blueprint.head.kind != Head::none)
    architecture_ = std::ranges::find(definition.heads, blueprint.head.kind, &HeadDefinition::kind)->ending;
  architecture_ = peer["class"].word() + architecture_;
  if (blueprint.head.kind != Head::none && !peer["unprefixed"]) prefix_ = definition.checkpoint.names.prefix;
  for (const Yaml& part : peer["in_body"].items()) body_.insert(part.word());

  // Only where that changes nothing for the saved definition: it has the same default, or hides the key.
  for (const Yaml& entry : definition.config.entries()) {
    const bool is_fixed = std::ranges::count(peer["fixed"].items(), entry.key, &Yaml::text) > 0;
    const bool is_unset = !entry && !standard->config[entry.key];
    const bool is_default = entry.evaluate({}) == network_.config().value(entry.key, Json());
    if (is_default ? is_fixed || is_unset : is_fixed && definition.let[entry.key]) unsaid_.push_back(entry.key);
  }
}

bool Export::in_body(const std::string& name) const { return body_.contains(first_part(name)); }

std::string Export::stored_name(const std::string& name) const {
  return in_body(name) ? join_names(prefix_, name) : name;
}

std::string Export::module_name(const std::string& name) const {
  if (!standard_) return name;
  return rename({{stored_name(name), Tensor()}}, network_.blueprint().definition.modules).begin()->first;
}

Json Export::config() const {
  Json config = network_.config();
  for (const std::string& key : unsaid_) config.erase(key);
  for (const char* key : {"torch_dtype", "_name_or_path", "auto_map"}) config.erase(key);
  config.update({{"model_type", model_type_}, {"architectures", {architecture_}}, {"dtype", "float32"}});
  return config;
}

std::string Export::definition() const {
  Yaml root = network_.blueprint().definition.source;
  erase_sections(root, {"version", "model_type", "extends", "needs_bf16_range"});
  // Tensors that are stored under their own names must not be renamed again.
  if (!standard_) erase_sections(root, {"checkpoint", "transformers"});
  const auto entry = [](const char* key, const std::string& text) {
    return Yaml{.kind = Yaml::Kind::scalar, .key = key, .text = text};
  };
  root.children.insert(root.children.begin(),
                       {entry("version", std::string(language_version)), entry("model_type", model_type_),
                        entry("needs_bf16_range", fmt::to_string(network_.facts().needs_bf16_range))});
  return root.to_text();
}

void Export::write(const std::filesystem::path& folder, const Tensors& weights) const {
  // Where the embeddings are not tied, transformers ties nothing.
  const bool repeats_ties = standard_ && network_.config().value("tie_word_embeddings", Json()) == false;
  Tensors stored;
  for (const Parameter& parameter : network_.parameters()) {
    const bool is_tied = !parameter.tied_to.empty() && !weights.contains(parameter.name);
    const std::string& owner = is_tied ? parameter.tied_to : parameter.name;
    if (parameter.optional && !weights.contains(owner)) continue;
    if (!is_tied || repeats_ties) stored.emplace(stored_name(parameter.name), weights.at(owner));
    if (weights.contains(parameter.tied_to))
      stored.emplace(stored_name(parameter.tied_to), weights.at(parameter.tied_to));
  }
  write_json(folder / "config.json", config());
  write_atomically(folder / "definition.yaml", false, definition());
  write_safetensors(folder / "model.safetensors", stored, {{"format", "pt"}});
}

}  // namespace weft
