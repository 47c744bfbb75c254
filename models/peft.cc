// Reads and writes adapter_config.json and adapter_model.safetensors.
#include "weft/models/peft.h"

#include <algorithm>

#include "weft/formats/json.h"
#include "weft/models/assembler.h"
#include "weft/models/config.h"
#include "weft/models/export.h"

namespace weft {
namespace {

constexpr const char* weights_file = "adapter_model.safetensors";
// PEFT keeps neither a classifier's labels nor the kind of every head.
constexpr const char* head_file = "head_config.json";
constexpr std::string_view tensor_prefix = "base_model.model.";

/// PEFT's settings that Weft lacks. Each does nothing while it is null, false or empty.
constexpr std::array lacking = {"use_dora",          "use_qalora",        "lora_bias",
                                "rank_pattern",      "alpha_pattern",     "layer_replication",
                                "target_parameters", "use_bdlora",        "alora_invocation_tokens",
                                "arrow_config",      "monteclora_config", "trainable_token_indices",
                                "kasa_config"};

constexpr std::pair<const char*, Head> task_types[] = {{"CAUSAL_LM", Head::language_model},
                                                       {"SEQ_2_SEQ_LM", Head::language_model},
                                                       {"SEQ_CLS", Head::sequence_classifier},
                                                       {"TOKEN_CLS", Head::token_classifier},
                                                       {"FEATURE_EXTRACTION", Head::none}};

std::optional<std::string> adapted_layer(const std::string& parameter) {
  for (const std::string_view ending : {Adapters::down, Adapters::up})
    if (parameter.size() > ending.size() && parameter.ends_with(ending))
      return parameter.substr(0, parameter.size() - ending.size() - 1);
  return std::nullopt;
}

Adapters read_settings(const Json& config) {
  require(field<std::string>(config, "peft_type") == "LORA", "peft_type is {}, but only LORA is implemented",
          excerpt(config["peft_type"]));
  for (const char* key : lacking)
    if (const Json* value = find_field(config, key))
      require(*value == false || value->empty(), "{} is {}, and Weft does not implement that", key, excerpt(*value));
  require(field_or<std::string>(config, "bias", "none") == "none", "only the bias \"none\" is implemented");
  // The other ways to start also change the base's weights.
  const Json start = config.value("init_lora_weights", Json(true));
  require(start.is_boolean() || start == "gaussian" || start == "eva" || start == "orthogonal",
          "init_lora_weights is {}, and Weft does not implement that", excerpt(start));
  Adapters adapters{.rank = field<int32_t>(config, "r"),
                    .alpha = field<double>(config, "lora_alpha"),
                    .stabilized = field_or(config, "use_rslora", false),
                    .dropout = field_or(config, "lora_dropout", 0.0f)};
  require(adapters.rank >= 1 && adapters.rank <= Adapters::max_rank, "r must be from 1 to {}, not {}",
          Adapters::max_rank, adapters.rank);
  return adapters;
}

std::optional<NewHead> read_head(const Repository& adapter, const Json& config) {
  using enum Head;
  if (const auto file = adapter.find(head_file)) {
    const Json head = read_json(*file);
    for (const Head kind :
         {none, language_model, masked_lm, sequence_classifier, token_classifier, image_classifier, node_classifier})
      if (to_string(kind) == field<std::string>(head, "kind"))
        return NewHead{kind, field<std::vector<std::string>>(head, "labels")};
    fail("{}: {} is no kind of head", head_file, excerpt(head["kind"]));
  }
  const auto task_type = optional_field<std::string>(config, "task_type");
  if (!task_type) return std::nullopt;
  for (const auto& [name, kind] : task_types)
    if (name == *task_type) return NewHead{kind};
  fail("the task_type {} is not implemented", excerpt(*task_type));
}

Tensors read_values(const Tensors& stored, const Network& base) {
  Tensors unprefixed, values;
  for (const auto& [name, tensor] : stored) {
    require(name.starts_with(tensor_prefix), "the tensor '{}' does not start with '{}'", name, tensor_prefix);
    unprefixed.emplace(name.substr(tensor_prefix.size()), tensor);
  }
  for (const auto& [name, tensor] : rename(unprefixed, base.blueprint().definition.checkpoint.names))
    values.emplace(name, tensor.values);
  return values;
}

/// Whether the head uses this tensor, under its name or through a tie, and the body does not.
bool is_of_head(const Network& network, const std::string& name) {
  bool is_used = false;
  for (const Parameter& parameter : network.parameters()) {
    if (parameter.name != name && parameter.tied_to != name) continue;
    if (!parameter.in_head) return false;
    is_used = true;
  }
  return is_used;
}

/// Where only the size of a saved classifier tells its count of labels, and the base has another.
std::vector<std::string> numbered_labels(const Network& base, const Tensors& values) {
  if (base.facts().labels.empty() || base.parameters().empty()) return {};
  const auto last = values.find(base.parameters().back().name);
  if (last == values.end() || last->second.shape.empty()) return {};
  const int64_t count = last->second.shape[0];
  return count == std::ssize(base.facts().labels) ? std::vector<std::string>() : read_labels(Json::object(), count);
}

Json task_type_of(const Facts& facts) {
  if (facts.head == Head::language_model && facts.structure == Structure::encoder_decoder) return "SEQ_2_SEQ_LM";
  for (const auto& [name, kind] : task_types)
    if (kind == facts.head && !facts.image) return name;
  return nullptr;
}

}  // namespace

std::set<std::string> adapter_parameters(const Network& network) {
  const Export names(network);
  const bool classifies = !network.facts().labels.empty();
  std::set<std::string> chosen = network.new_parameters();
  for (const Parameter& parameter : network.parameters())
    if (adapted_layer(parameter.name) || (classifies && parameter.in_head && !names.in_body(parameter.name)))
      chosen.insert(parameter.name);
  return chosen;
}

std::vector<std::string> adaptable_layers(const Network& network) {
  std::set<std::string> taken = adapter_parameters(network);
  for (const Parameter& parameter : network.parameters())
    if (!parameter.tied_to.empty()) taken.insert({parameter.name, parameter.tied_to});
  std::vector<std::string> layers;
  for (const auto& [layer, transposed] : network.linear_layers())
    if (!taken.contains(join_names(layer, "weight"))) layers.push_back(layer);
  return layers;
}

AdapterBase read_adapter_base(const Repository& adapter) {
  const std::filesystem::path file = adapter.file(adapter_config_file);
  const Json config = read_json(file);
  return within(file.native(), [&] {
    return AdapterBase{field_or<std::string>(config, "base_model_name_or_path", ""),
                       field_or<std::string>(config, "revision", "main")};
  });
}

Network read_adapter(const Repository& adapter, NetworkOptions options,
                     const std::function<Network(const NetworkOptions&)>& load_base) {
  const std::filesystem::path config_path = adapter.file(adapter_config_file), path = adapter.file(weights_file);
  const Json config = read_json(config_path);
  Adapters adapters = within(config_path.native(), [&] { return read_settings(config); });
  const std::optional<NewHead> wanted =
      std::exchange(options.head, within(adapter.name(), [&] { return read_head(adapter, config); }));
  const Tensors stored = read_safetensors(path);

  Network base = load_base(options);
  const Tensors values = within(path.native(), [&] { return read_values(stored, base); });
  if (auto labels = numbered_labels(base, values); !labels.empty()) {
    options.head = {base.facts().head, std::move(labels)};
    base = load_base(options);
  }
  const Facts& facts = base.facts();
  require(!wanted || wanted->kind == Head::none ||
              (wanted->kind == facts.head && (wanted->labels.empty() || wanted->labels == facts.labels)),
          "{}: an adapter cannot get another head or other labels; save it merged first", adapter.name());

  return within(path.native(), [&] {
    const std::vector<std::string> adaptable = adaptable_layers(base);
    for (const auto& [name, tensor] : values) {
      const auto layer = adapted_layer(name);
      require(layer ? std::ranges::binary_search(adaptable, *layer) : is_of_head(base, name),
              "the tensor '{}' is of no head, nor of an adapter on an untied linear layer", name);
      if (layer) adapters.layers.insert(*layer);
    }
    require(!adapters.layers.empty(), "holds no adapter");
    Network network = base.with_adapters(adapters, values);
    for (const std::string& name : adapter_parameters(network))
      require(values.contains(name) || !(adapted_layer(name) || base.new_parameters().contains(name)),
              "lacks the tensor '{}'", name);
    return network;
  });
}

void write_adapter(const std::filesystem::path& folder, const Network& network, const Tensors& weights,
                   const AdapterBase& base) {
  const Export names(network);
  const Adapters& adapters = network.adapters();
  Tensors stored;
  std::set<std::string> targets, whole;
  for (const std::string& name : adapter_parameters(network)) {
    stored.emplace(fmt::format("{}{}", tensor_prefix, names.module_name(name)), weights.at(name));
    if (const auto layer = adapted_layer(name))
      targets.insert(names.module_name(*layer));
    else
      whole.insert(first_part(name));
  }
  const Facts& facts = network.facts();
  write_json(folder / adapter_config_file, {{"peft_type", "LORA"},
                                            {"task_type", task_type_of(facts)},
                                            {"base_model_name_or_path", base.name},
                                            {"revision", base.revision == "main" ? Json() : Json(base.revision)},
                                            {"r", adapters.rank},
                                            {"lora_alpha", adapters.alpha},
                                            {"lora_dropout", adapters.dropout},
                                            {"use_rslora", adapters.stabilized},
                                            {"fan_in_fan_out", network.linear_layers().at(*adapters.layers.begin())},
                                            {"bias", "none"},
                                            {"target_modules", targets},
                                            {"modules_to_save", whole.empty() ? Json() : Json(whole)},
                                            {"inference_mode", true}});
  write_json(folder / head_file, {{"kind", to_string(facts.head)}, {"labels", facts.labels}});
  write_safetensors(folder / weights_file, stored, {{"format", "pt"}});
}

}  // namespace weft
