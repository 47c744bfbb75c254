// Brings a definition, a config, a head and weights together.
#include "weft/models/network.h"

#include <algorithm>

#include "weft/formats/checkpoint.h"
#include "weft/formats/json.h"
#include "weft/models/assembler.h"
#include "weft/models/binding.h"
#include "weft/models/config.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

/// The head with the longest name that `architecture` ends in. With no architecture, the first.
HeadDefinition choose_head(const Definition& definition, const std::string& architecture, bool must_exist) {
  HeadDefinition best;
  std::vector<std::string> endings;
  for (const HeadDefinition& head : definition.heads) {
    if (architecture.empty()) return head;
    if (architecture.ends_with(head.ending) && head.ending.size() > best.ending.size()) best = head;
    endings.push_back(head.ending);
  }
  require(!must_exist || !best.ending.empty() || architecture.ends_with("Model"), "{} has no head '{}'; it has {}",
          definition.file, architecture, fmt::join(endings, ", "));
  return best;
}

std::string stored_architecture(const Json& config) {
  const auto names = field_or(config, "architectures", std::vector<std::string>());
  return names.empty() ? "" : names.front();
}

Definition find_definition(const Repository& repository, const std::filesystem::path& folder, const Json& config) {
  const auto model_type = optional_field<std::string>(config, "model_type");
  const std::string own = folder / "definition.yaml";
  // A built-in type is not worth a question to the hub.
  const bool may_have_own = !model_type || !built_in_texts().contains(*model_type) || repository.is_on_disk(own);
  if (const auto path = may_have_own ? repository.find(own) : std::nullopt) return Definition::read(*path);
  require(model_type, "there is neither a config.json with a model_type nor a definition.yaml");
  return Definition::built_in(*model_type);
}

}  // namespace

struct Network::Parts {
  Parts(Definition definition, const Json& stored_config, const NetworkOptions& options)
      : blueprint{std::move(definition)},
        config(merge_config(blueprint.definition, stored_config, options.config)),
        architecture(options.architecture.empty() ? stored_architecture(config) : options.architecture),
        head_is_demanded(!options.architecture.empty()) {
    blueprint.variables = std::make_shared<Json>(resolve_variables(blueprint.definition, config));
    use_head(choose_head(blueprint.definition, architecture, head_is_demanded));
  }

  void use_head(HeadDefinition head) {
    const Definition& definition = blueprint.definition;
    blueprint.head = std::move(head);
    const Yaml& yaml = blueprint.head.options;
    const auto option = [&]<class T>(const char* key, T) {
      const Json value = yaml[key].evaluate([&](const std::string& name) { return blueprint.variables->at(name); });
      return value.is_null() ? std::nullopt : std::optional(within(yaml[key].place, [&] { return as<T>(value); }));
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
    const auto stored = rename(checkpoint, names);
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

  Blueprint blueprint;
  Json config;
  std::string architecture;
  bool head_is_demanded;
  Survey found;
  Tensors weights;
};

Network Network::load(const Repository& repository, const NetworkOptions& options, const std::string& subfolder) {
  const std::filesystem::path folder = subfolder;
  const auto config_file = repository.find(folder / "config.json");
  const Json config = config_file ? read_json(*config_file) : Json::object();
  const std::string name = subfolder.empty() ? repository.name() : (repository.name() / folder).string();
  // The config is judged first, so that a model that cannot run is not downloaded.
  const auto parts = within(name, [&] {
    const bool is_given = !options.definition.empty();
    return std::make_shared<Parts>(
        is_given ? Definition::read(options.definition) : find_definition(repository, folder, config), config, options);
  });
  const Tensors checkpoint = read_checkpoint(repository, subfolder);
  within(name, [&] { parts->bind(checkpoint, parts->blueprint.definition.checkpoint.names); });
  return Network(parts);
}

Network Network::random(const std::string& definition, const NetworkOptions& options, const RandomWeights& weights) {
  const std::filesystem::path path = options.definition.empty() ? definition : options.definition.string();
  const bool is_file = !options.definition.empty() || path.has_extension() || path.has_parent_path();
  const auto parts = std::make_shared<Parts>(is_file ? Definition::read(path) : Definition::built_in(definition),
                                             Json::object(), options);
  parts->weights = initialize(parts->found.parameters, weights);
  return Network(parts);
}

Network Network::translate(const std::string& model_type, const std::string& format, const Json& config,
                           const Tensors& tensors, const NetworkOptions& options) {
  const Definition definition =
      options.definition.empty() ? Definition::built_in(model_type) : Definition::read(options.definition);
  const auto found = definition.formats.find(format);
  require(found != definition.formats.end(), "{} has no format '{}'", definition.file, format);
  const auto parts = std::make_shared<Parts>(definition, translate_config(found->second, config), options);
  parts->bind(tensors, found->second.names);
  return Network(parts);
}

const Facts& Network::facts() const { return parts_->found.facts; }
const Json& Network::config() const { return parts_->config; }
const std::vector<Parameter>& Network::parameters() const { return parts_->found.parameters; }

Weights Network::weights(const std::string& scope) const {
  Weights weights;
  for (const auto& [name, values] : parts_->weights) weights.add(join_names(scope, name), values);
  return weights;
}

NetworkOutputs Network::build(Graph& graph, DType dtype, const NetworkInputs& inputs) const {
  return assemble(parts_->blueprint, parts_->found, parts_->weights, graph, dtype, inputs);
}

}  // namespace weft
