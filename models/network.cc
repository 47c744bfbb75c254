// Brings a definition, a config, a head and weights together.
#include "weft/models/network.h"

#include <algorithm>

#include "weft/formats/checkpoint.h"
#include "weft/formats/json.h"
#include "weft/models/assembler.h"
#include "weft/models/binding.h"
#include "weft/models/config.h"
#include "weft/models/layers/attention_kind.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

std::string stored_architecture(const Json& config) {
  const auto names = field_or(config, "architectures", std::vector<std::string>());
  return names.empty() ? "" : names.front();
}

/// `wanted` if its head is of this kind, or else the definition's first that is.
std::string architecture_for(const Definition& definition, Head kind, const std::string& wanted) {
  if (!wanted.empty() && choose_head(definition, wanted, false).kind == kind) return wanted;
  if (kind == Head::none) return "Model";
  const auto found = std::ranges::find(definition.heads, kind, &HeadDefinition::kind);
  require(found != definition.heads.end(), "{} has no head that is a {}", definition.file, kind);
  return found->ending;
}

/// A file that the user has named.
Definition given_definition(const std::filesystem::path& path, const NetworkOptions& options) {
  return Definition::read(path, {path.parent_path(), options.follow_links});
}

Json stored_config(const Repository& repository, const std::filesystem::path& folder) {
  const auto file = repository.find(folder / "config.json");
  return file ? read_json(*file) : Json::object();
}

std::string name_of(const Repository& repository, const std::filesystem::path& folder) {
  return folder.empty() ? repository.name() : (repository.name() / folder).string();
}

Definition find_definition(const Repository& repository, const std::filesystem::path& folder, const Json& config,
                           const NetworkOptions& options) {
  if (!options.definition.empty()) return given_definition(options.definition, options);
  const auto model_type = optional_field<std::string>(config, "model_type");
  const std::string own = folder / "definition.yaml";
  // A built-in type is not worth a question to the hub.
  const bool may_have_own = !model_type || !built_in_texts().contains(*model_type) || repository.is_on_disk(own);
  if (const auto path = may_have_own ? repository.find(own) : std::nullopt)
    return Definition::read(*path, repository.subfolder(folder));
  require(model_type, "there is neither a config.json with a model_type nor a definition.yaml");
  return Definition::built_in(*model_type);
}

/// A stored config may keep the settings of an earlier kind, but one that the caller gives must have an effect.
void require_obeyed(const std::map<std::string, std::string>& overrides, const Blueprint& blueprint,
                    const Survey& found) {
  for (const std::string_view argument : kind_arguments) {
    const std::string key = config_key_for(argument);
    if (!overrides.contains(key) || !find_field(*blueprint.variables, key) || blueprint.definition.config[key])
      continue;
    require(found.attention_keys.contains(key), "{} would change nothing: no attention layer {}", key,
            argument == "kind" ? "leaves its kind to the config"
                               : "is of a kind that has this setting, and leaves it to the config; see attention_kind");
  }
}

}  // namespace

struct Network::Parts {
  Parts(Definition definition, const Json& stored_config, const NetworkOptions& options)
      : blueprint{std::move(definition)},
        config(merge_config(blueprint.definition, stored_config, options.config)),
        architecture(options.architecture.empty() ? stored_architecture(config) : options.architecture),
        head_is_demanded(!options.architecture.empty() || options.head),
        new_head(options.head) {
    if (new_head) {
      const std::string chosen = architecture_for(blueprint.definition, new_head->kind, architecture);
      require(options.architecture.empty() || chosen == architecture, "{} is not a {}", architecture, new_head->kind);
      const bool head_changed = !architecture.empty() && architecture != chosen;
      architecture = chosen;
      labels_changed = set_labels(config, new_head->labels, head_changed) || head_changed;
    }
    blueprint.variables = std::make_shared<Json>(resolve_variables(blueprint.definition, config));
    use_head(choose_head(blueprint.definition, architecture, head_is_demanded));
    require_obeyed(options.config, blueprint, found);
  }

  void use_head(HeadDefinition head) {
    const Definition& definition = blueprint.definition;
    blueprint.head = std::move(head);
    const Yaml& yaml = blueprint.head.options;
    const auto option = [&]<class T>(const char* key, T) {
      const Lookup lookup = [&](const std::string& name) { return blueprint.variables->at(name); };
      return within(yaml[key].place, [&] {
        const Json value = Allowance::for_computing().evaluate(yaml[key], lookup);
        return value.is_null() ? std::nullopt : std::optional(as<T>(value));
      });
    };
    blueprint.has_decoder = !option("encoder_only", bool{}).value_or(false);
    found = survey(blueprint);

    Facts& facts = found.facts;
    facts.model_type = definition.model_type;
    facts.architecture = architecture.empty() ? blueprint.head.ending : architecture;
    facts.labels = read_labels(config, found.label_count);
    facts.shifted_source_start = option("shifted_source_start", int32_t{});
    facts.closing_id = option("closing_id", int32_t{});
    facts.needs_bf16_range = definition.needs_bf16_range || config.value("dtype", Json()) == "bfloat16" ||
                             config.value("torch_dtype", Json()) == "bfloat16";
    const int32_t start = facts.shifted_source_start.value_or(0);
    if (facts.shifted_source_start && (start < 0 || start >= facts.target_vocabulary_size))
      yaml.reject("the id {} is not among the {} of the target", start, facts.target_vocabulary_size);
  }

  void bind(const Tensors& checkpoint, const NameMap& names) {
    auto stored = rename(checkpoint, names);
    if (new_head) complete_head(stored);
    // Embedding models often keep the config of the masked LM that they came from, but not its head.
    const bool head_may_be_gone = !head_is_demanded && (architecture.empty() || found.facts.head == Head::masked_lm);
    const auto in_head = [](const Parameter& parameter) {
      return parameter.in_head && parameter.tied_to.empty() && !parameter.optional;
    };
    const auto in_both = [&](const Parameter& parameter) {
      return in_head(parameter) && stored.contains(parameter.name);
    };
    if (head_may_be_gone && std::ranges::any_of(found.parameters, in_head) &&
        std::ranges::none_of(found.parameters, in_both))
      use_head({});
    weights = bind_checkpoint(found.parameters, stored, names.unused);
    for (const auto& [name, values] : weights) found.facts.needs_bf16_range |= values.dtype == bf16;
  }

  /// Draws what `stored` lacks of the head, and the classifier if it was made for other labels.
  void complete_head(std::map<std::string, StoredTensor>& stored) {
    if (labels_changed && found.label_count && !found.parameters.empty()) {
      const auto layer_of = [](const Parameter& parameter) {
        return parameter.name.substr(0, parameter.name.rfind('.') + 1);
      };
      constexpr int crf_parameters = 3;  // They come behind the classifier's.
      const std::array layers = {
          layer_of(found.parameters.back()),
          layer_of(
              found.parameters
                  .rbegin()[found.facts.has_crf && found.parameters.size() > crf_parameters ? crf_parameters : 0])};
      std::erase_if(stored, [&](const auto& entry) {
        const std::string& name = entry.first;
        const bool of_old_head =
            entry.second.outside_body && !std::ranges::count(found.parameters, name, &Parameter::name);
        const auto holds_it = [&](const std::string& layer) { return !layer.empty() && name.starts_with(layer); };
        return of_old_head || std::ranges::any_of(layers, holds_it);
      });
    }
    std::vector<Parameter> missing;
    for (const Parameter& parameter : found.parameters) {
      if (!parameter.in_head || parameter.optional) continue;
      const auto shares_with_body = [&](const Parameter& other) {
        return !other.in_head && (other.name == parameter.tied_to || other.tied_to == parameter.tied_to);
      };
      if (!parameter.tied_to.empty() && std::ranges::any_of(found.parameters, shares_with_body)) continue;
      if (!stored.contains(parameter.name) && !stored.contains(parameter.tied_to)) missing.push_back(parameter);
    }
    for (const auto& [name, values] : initialize(missing, {.seed = new_head->seed})) {
      stored[name] = {values, name};
      new_parameters.insert(name);
    }
  }

  Blueprint blueprint;
  Json config;
  std::string architecture;
  bool head_is_demanded;
  std::optional<NewHead> new_head;
  bool labels_changed = false;
  std::set<std::string> new_parameters;
  Survey found;
  Tensors weights;
};

Network Network::load(const Repository& repository, const NetworkOptions& options, const std::string& subfolder) {
  const Json config = stored_config(repository, subfolder);
  const std::string name = name_of(repository, subfolder);
  // The config is judged first, so that a model that cannot run is not downloaded.
  const auto parts = within(name, [&] {
    return std::make_shared<Parts>(find_definition(repository, subfolder, config, options), config, options);
  });
  const Tensors checkpoint = read_checkpoint(repository, subfolder);
  within(name, [&] { parts->bind(checkpoint, parts->blueprint.definition.checkpoint.names); });
  return Network(parts);
}

Network Network::random(const std::string& definition, const NetworkOptions& options, const RandomWeights& weights) {
  const std::filesystem::path path = options.definition.empty() ? definition : options.definition.string();
  const bool is_file = !options.definition.empty() || path.has_extension() || path.has_parent_path();
  const Definition read = is_file ? given_definition(path, options) : Definition::built_in(definition);
  const auto parts = std::make_shared<Parts>(read, vocabulary_config(read, options.vocabulary), options);
  parts->weights = initialize(parts->found.parameters, weights);
  return Network(parts);
}

Network Network::random(const Repository& repository, const NetworkOptions& options, const RandomWeights& weights,
                        const std::string& subfolder) {
  Json config = stored_config(repository, subfolder);
  return within(name_of(repository, subfolder), [&] {
    const Definition definition = find_definition(repository, subfolder, config, options);
    require(config.is_object(), "config.json is not a JSON object");
    config.update(vocabulary_config(definition, options.vocabulary));
    const auto parts = std::make_shared<Parts>(definition, config, options);
    parts->weights = initialize(parts->found.parameters, weights);
    return Network(parts);
  });
}

Network Network::translate(const std::string& model_type, const std::string& format, const Json& config,
                           const Tensors& tensors, const NetworkOptions& options) {
  const Definition definition =
      options.definition.empty() ? Definition::built_in(model_type) : given_definition(options.definition, options);
  const auto found = definition.formats.find(format);
  require(found != definition.formats.end(), "{} has no format '{}'", definition.file, format);
  const auto parts = std::make_shared<Parts>(definition, translate_config(found->second, config), options);
  parts->bind(tensors, found->second.names);
  return Network(parts);
}

const Facts& Network::facts() const { return parts_->found.facts; }
const Json& Network::config() const { return parts_->config; }
const std::vector<Parameter>& Network::parameters() const { return parts_->found.parameters; }

const std::set<std::string>& Network::new_parameters() const { return parts_->new_parameters; }
const std::map<std::string, bool>& Network::linear_layers() const { return parts_->found.linears; }
const Blueprint& Network::blueprint() const { return parts_->blueprint; }
const Adapters& Network::adapters() const { return parts_->blueprint.adapters; }

Network Network::with_adapters(const Adapters& adapters, const Tensors& values, uint64_t seed) const {
  const auto parts = std::make_shared<Parts>(*parts_);
  parts->blueprint.adapters = adapters;
  parts->found.parameters = survey(parts->blueprint).parameters;
  // Nothing is drawn until `values` are known to fit: a file's settings may ask for adapters of any size.
  std::map<std::string, Shape> places;
  std::vector<Parameter> added;
  for (const auto& [name, tensor] : parts->weights) places[name] = tensor.shape;
  for (const Parameter& parameter : parts->found.parameters)
    if (parameter.tied_to.empty() && places.emplace(parameter.name, parameter.shape).second &&
        !values.contains(parameter.name))
      added.push_back(parameter);
  for (const auto& [name, tensor] : values) {
    const auto place = places.find(name);
    require(place != places.end(), "the model has no place for the tensor '{}'", name);
    require(tensor.shape == place->second && is_float(tensor.dtype),
            "the tensor '{}' is {} {}, but the model calls for floats of shape {}", name, tensor.dtype, tensor.shape,
            place->second);
    parts->weights[name] = tensor;
    parts->new_parameters.insert(name);
  }
  parts->weights.merge(initialize(added, {.seed = seed}));
  return Network(parts);
}

Weights Network::weights(const std::string& scope) const {
  Weights weights;
  for (const auto& [name, values] : parts_->weights) weights.add(join_names(scope, name), values);
  return weights;
}

NetworkOutputs Network::build(Graph& graph, DType dtype, const NetworkInputs& inputs) const {
  return assemble(parts_->blueprint, parts_->found, parts_->weights, graph, dtype, inputs);
}

}  // namespace weft
