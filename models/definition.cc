// Reads a definition's sections, over those of the definitions that it extends.
#include "weft/models/definition.h"

#include <algorithm>

#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/models/network.h"
#include "weft/models/steps.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

using Names = std::vector<std::string>;

constexpr int max_ancestors = 32;

struct Source {
  Yaml root;
  std::optional<ModelFolder> folder;  // None for a built-in.
};

Source file_source(const std::filesystem::path& path, const ModelFolder& folder) {
  return {Yaml::parse(MappedFile(path).bytes(), path), folder};
}

Source built_in_source(const std::string& model_type) {
  const auto found = built_in_texts().find(model_type);
  if (found == built_in_texts().end()) {
    const Names known = built_in_definitions();
    const std::string hint = suggestion(model_type, known);
    fail("the model type {} has no built-in definition{}", excerpt(model_type),
         hint.empty() ? fmt::format("; those that have are {}; or write one, and pass it as --definition",
                                    fmt::join(known, ", "))
                      : hint);
  }
  return {Yaml::parse(found->second, model_type + ".yaml")};
}

/// Gives each name of a key such as `ForMaskedLM, ForPreTraining` an entry of its own.
void separate_heads(Yaml& root, Allowance& allowance) {
  const auto heads = std::ranges::find(root.children, "heads", &Yaml::key);
  if (heads == root.children.end()) return;
  Yaml separate;
  for (const Yaml& head : heads->entries()) {
    for (const std::string& ending : comma_separated(head.key)) {
      if (ending.empty()) head.reject("a head's name is empty");
      Yaml named = allowance.copy(head);
      named.key = ending;
      separate.add_entry(std::move(named));
    }
  }
  heads->children = std::move(separate.children);
}

/// How many levels of a section are merged by key. What lies deeper is replaced as a whole.
int merged_levels(const std::string& section) {
  if (section == "model" || section == "encoder" || section == "decoder") return 0;
  return section == "defaults" ? 2 : 1;
}

void overlay(Yaml& base, const Yaml& over, std::optional<int> levels = std::nullopt) {
  if (levels == 0 || base.kind != Yaml::Kind::map || over.kind != Yaml::Kind::map) {
    base = over;
    return;
  }
  for (const Yaml& entry : over.children) {
    const auto old = std::ranges::find(base.children, layer_name(entry.key),
                                       [](const Yaml& known) { return layer_name(known.key); });
    if (old == base.children.end())
      base.add_entry(entry);
    else
      overlay(*old, entry, levels ? *levels - 1 : merged_levels(entry.key));
  }
}

/// The sections of `source`, with those that it inherits.
Yaml flatten(Source source, Allowance& allowance, int ancestors = 0) {
  Yaml& root = source.root;
  root.allow_keys(Names{"version", "model_type", "extends", "config", "supports", "let", "needs_bf16_range", "defaults",
                        "layers", "model", "encoder", "decoder", "heads", "checkpoint", "formats", "transformers"},
                  "a definition");
  if (const Yaml& version = root["version"]; version && version.word() != language_version)
    version.reject("this Weft reads version {} of the language, not {}", language_version, version.text);
  within(root.place, [&] { allowance.spend_on(root); });
  separate_heads(root, allowance);

  const Yaml& extends = root["extends"];
  if (!extends) return root;
  const std::filesystem::path parent = extends.word();
  if (ancestors == max_ancestors) extends.reject("definitions extend each other more than {} deep", max_ancestors);
  if (parent.has_parent_path()) extends.reject("'extends' names a model type, or a file in the same folder");
  const auto read_parent = [&] {
    const bool is_file = parent.extension() == ".yaml" || parent.extension() == ".yml";
    return is_file ? file_source(source.folder.value() / parent, *source.folder) : built_in_source(parent);
  };
  Yaml merged = flatten(within(extends.place, read_parent), allowance, ancestors + 1);
  overlay(merged, root);
  return merged;
}

/// An entry of `formats`, over the one that it extends.
Yaml flatten_format(const Yaml& formats, const Yaml& format, Allowance& allowance) {
  const Yaml& extends = format["extends"];
  if (!extends) return format;
  const Yaml& parent = formats[extends.word()];
  if (!parent || parent["extends"]) extends.reject("'extends' names another format, which extends none");
  Yaml merged = allowance.copy(parent);
  overlay(merged, format);
  return merged;
}

Names words(const Yaml& list) {
  Names result;
  for (const Yaml& item : list.items()) result.push_back(item.word());
  return result;
}

NameMap read_names(const Yaml& section) {
  NameMap names{.prefix = section["prefix"] ? section["prefix"].word() : "", .unused = words(section["unused"])};
  for (const Yaml& rule : section["rename"].entries()) {
    const auto stars = [](const std::string& pattern) { return std::ranges::count(pattern, '*'); };
    const Rename& rename = names.renames.emplace_back(Rename{rule.key, words(rule)});
    if (rename.to.empty()) rule.reject("'{}' has no new name", rule.key);
    for (const std::string& to : rename.to)
      if (stars(to) > stars(rule.key)) rule.reject("'{}' has a * that '{}' does not fill", to, rule.key);
  }
  return names;
}

HeadDefinition read_head(const Yaml& yaml, const StepReader& reader, const Names& variables) {
  HeadDefinition head{.ending = yaml.key, .options = {.kind = Yaml::Kind::map, .place = yaml.place}};
  Names keys = {"encoder_only", "shifted_source_start", "closing_id"};
  for (const std::string& key : keys)
    if (yaml[key]) head.options.children.push_back(yaml[key]);
  head.options.allow_variables(variables);

  using enum Head;
  for (const Head kind :
       {language_model, masked_lm, sequence_classifier, token_classifier, image_classifier, node_classifier}) {
    const Yaml& steps = yaml[keys.emplace_back(to_string(kind))];
    if (!steps) continue;
    if (head.kind != none) steps.reject("a head is of one kind, and this is already a {}", head.kind);
    head.kind = kind;
    head.steps = reader.read(steps);
  }
  yaml.allow_keys(keys, "a head");
  return head;
}

Definition read_sections(Source source, const std::string& file) {
  Allowance allowance = Allowance::for_reading();
  const Yaml root = flatten(std::move(source), allowance);
  Definition definition{.file = file, .config = root["config"], .let = root["let"], .source = root};
  definition.model_type = root["model_type"] ? root["model_type"].word() : std::filesystem::path(file).stem().string();
  const Yaml& range = root["needs_bf16_range"];
  range.allow_variables({});
  definition.needs_bf16_range = within(range.place, [&] { return holds(range.evaluate({})); });

  Names variables;
  for (const Yaml& entry : definition.config.entries()) variables.push_back(entry.key);
  const Names config_keys = variables;
  for (const Yaml& entry : definition.let.entries()) variables.push_back(entry.key);
  for (const Yaml& entry : definition.config.entries())
    if (entry.expression) entry.reject("a default is a plain value; compute '{}' under 'let'", entry.key);
  definition.config.allow_variables({});
  definition.let.allow_variables(variables);

  const StepReader reader(root["layers"], root["defaults"], variables, allowance);
  definition.layers = reader.composites();
  const Yaml &model = root["model"], &encoder = root["encoder"], &decoder = root["decoder"];
  require(model ? !encoder && !decoder : encoder && decoder,
          "{}: a definition has either a 'model', or an 'encoder' and a 'decoder'", file);
  definition.model = reader.read(model ? model : encoder);
  if (decoder) definition.decoder = reader.read(decoder);
  for (const Yaml& head : root["heads"].entries())
    if (head) definition.heads.push_back(read_head(head, reader, variables));

  root["supports"].allow_variables({});
  root["transformers"].allow_keys(Names{"model_type", "class", "fixed", "in_body", "unprefixed", "rename"},
                                  "transformers");
  definition.modules = read_names(root["transformers"]);
  root["checkpoint"].allow_keys(Names{"config", "prefix", "rename", "unused"}, "checkpoint");
  definition.checkpoint = {.supports = root["supports"], .names = read_names(root["checkpoint"])};
  for (const Yaml& own : root["formats"].entries()) {
    const Yaml format = flatten_format(root["formats"], own, allowance);
    format.allow_keys(Names{"extends", "config", "supports", "prefix", "rename", "unused"}, "a format");
    format["config"].allow_keys(config_keys, "the config");
    format["supports"].allow_variables({});
    definition.formats[own.key] = {format["config"], format["supports"], read_names(format)};
  }
  return definition;
}

}  // namespace

Definition Definition::read(const std::filesystem::path& path, const ModelFolder& folder) {
  return read_sections(file_source(path, folder), path);
}

Definition Definition::built_in(const std::string& model_type) {
  return read_sections(built_in_source(model_type), model_type + ".yaml");
}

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

std::vector<std::string> built_in_definitions() {
  Names names;
  for (const auto& [name, text] : built_in_texts()) names.push_back(name);
  return names;
}

}  // namespace weft
