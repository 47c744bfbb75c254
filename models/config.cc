// Merges and checks configs, and computes `let`.
#include "weft/models/config.h"

#include <algorithm>

#include "weft/formats/json.h"
#include "weft/models/allowance.h"
#include "weft/models/layers/attention_kind.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

constexpr size_t max_let_depth = 16;
constexpr int64_t max_labels = 1 << 20;

void require_supported(const Yaml& supports, const Json& config) {
  for (const Yaml& entry : supports.entries()) {
    const Json* found = find_field(config, entry.key);
    if (!found) continue;
    const auto listed = [](const Json& value) { return value.is_array() ? value : Json::array({value}); };
    const Json allowed = entry.evaluate({}), choices = listed(allowed);
    for (const Json& value : listed(*found))
      if (!std::ranges::count(choices, value))
        fail("{} is {}, but only {} is implemented", entry.key, excerpt(value), excerpt(allowed));
  }
}

/// Where the model is a part of a larger one, the section that the definition names, with the whole's type.
Json own_part(const Definition& definition, const Json& stored) {
  const Yaml& section = definition.source["checkpoint"]["config"];
  if (!section || !find_field(stored, "model_type")) return stored;
  Json part = field(stored, section.word());
  require(part.is_object(), "{} must be an object", section.word());
  for (const char* key : {"dtype", "torch_dtype"})
    if (!find_field(part, key) && find_field(stored, key)) part[key] = stored[key];
  return part;
}

/// Computes each entry of `let` when it is first read. Within its own expression, its name means the config's value.
class Resolver {
 public:
  Resolver(const Yaml& let, const Json& config) : let_(let), config_(config) {}

  Json value(const std::string& name) {
    const auto entry = std::ranges::find(let_.entries(), name, &Yaml::key);
    if (entry == let_.entries().end() || (!open_.empty() && open_.back() == name)) return config_.value(name, Json());
    if (known_.contains(name)) return known_[name];
    require(!std::ranges::count(open_, name), "${} depends on itself", name);
    require(open_.size() < max_let_depth, "values depend on each other more than {} deep", max_let_depth);
    open_.push_back(name);
    Json result = within(entry->place, [&] {
      return allowance_.evaluate(*entry, [&](const std::string& inner) { return value(inner); });
    });
    open_.pop_back();
    return known_[name] = std::move(result);
  }

 private:
  const Yaml& let_;
  const Json& config_;
  Allowance allowance_ = Allowance::for_computing();
  Json known_ = Json::object();
  std::vector<std::string> open_;
};

}  // namespace

Json merge_config(const Definition& definition, const Json& stored,
                  const std::map<std::string, std::string>& overrides) {
  Json config = definition.config ? definition.config.evaluate({}) : Json::object();
  require(!find_field(stored, "quantization_config"), "quantized checkpoints are not implemented");
  config.update(own_part(definition, stored));
  if (const Json* labels = find_field(config, "id2label")) config["num_labels"] = labels->size();

  std::vector<std::string> known;
  for (const Yaml& entry : definition.config.entries()) known.push_back(entry.key);
  std::ranges::transform(kind_arguments, std::back_inserter(known), config_key_for);
  for (const auto& [key, text] : overrides) {
    require(std::ranges::count(known, key), "the config of {} has no key '{}'{}", definition.model_type, key,
            suggestion(key, known));
    const Yaml yaml = Yaml::parse(text, key);
    yaml.allow_variables({});
    Json value = yaml.evaluate({});
    if (key == "num_labels" && value != config[key]) config.erase("id2label");
    config[key] = std::move(value);
  }
  require_supported(definition.checkpoint.supports, config);
  return config;
}

Json translate_config(const Format& format, const Json& foreign) {
  require_supported(format.supports, foreign);
  Json config = Json::object();
  Allowance allowance = Allowance::for_computing();
  for (const Yaml& entry : format.config.entries()) {
    const Lookup lookup = [&](const std::string& name) { return find_field(foreign, name) ? foreign[name] : Json(); };
    Json value = within(entry.place, [&] { return allowance.evaluate(entry, lookup); });
    if (!value.is_null()) config[entry.key] = std::move(value);
  }
  return config;
}

Json resolve_variables(const Definition& definition, const Json& config) {
  Resolver resolver(definition.let, config);
  Json variables = Json::object();
  for (const Yaml* section : {&definition.config, &definition.let})
    for (const Yaml& entry : section->entries()) variables[entry.key] = resolver.value(entry.key);
  for (const std::string_view argument : kind_arguments)
    variables[config_key_for(argument)] = resolver.value(config_key_for(argument));
  return variables;
}

std::vector<std::string> read_labels(const Json& config, int64_t count) {
  require(count <= max_labels, "a classifier may have at most {} labels, not {}", max_labels, count);
  const Json* names = find_field(config, "id2label");
  std::vector<std::string> labels;
  for (int64_t id = 0; id < count; ++id)
    labels.push_back(names ? within("id2label", [&] { return field<std::string>(*names, std::to_string(id)); })
                           : fmt::format("LABEL_{}", id));
  return labels;
}

bool set_labels(Json& config, const std::vector<std::string>& labels, bool for_new_head) {
  const bool differ = !labels.empty() && labels != read_labels(config, field_or<int64_t>(config, "num_labels", 0));
  if (differ || for_new_head) config.erase("problem_type");
  // Also for a head that is kept, whose scores would else pass through a sigmoid that training does not have.
  if (labels.size() == 1) config["problem_type"] = "regression";
  if (!differ) return false;
  Json &names = config["id2label"] = Json::object(), &ids = config["label2id"] = Json::object();
  for (size_t id = 0; id < labels.size(); ++id) {
    require(!ids.contains(labels[id]), "the label '{}' is repeated", labels[id]);
    names[std::to_string(id)] = labels[id];
    ids[labels[id]] = id;
  }
  config["num_labels"] = labels.size();
  return true;
}

Json vocabulary_config(const Definition& definition, const std::map<std::string, std::optional<int64_t>>& vocabulary) {
  Json config = Json::object();
  for (const auto& [key, value] : vocabulary)
    if (definition.config[key] || key == "bos_token_id" || key == "eos_token_id" || key == "pad_token_id")
      config[key] = value ? Json(*value) : Json();
  return config;
}

}  // namespace weft
