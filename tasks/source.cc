// Finds the parts of a model.
#include "weft/tasks/source.h"

#include <algorithm>

#include "weft/formats/json.h"
#include "weft/formats/toolkits/checkpoint.h"
#include "weft/models/yaml.h"

namespace weft {

namespace fs = std::filesystem;

namespace {

/// Has `read` take files that exist only in memory from a folder.
template <class Read>
auto read_from(const Files& files, const Read& read) {
  std::error_code error;
  const fs::path temporary = fs::temp_directory_path(error);
  require(!error, "there is no folder for temporary files: {}", error.message());
  const StagedFolder folder(temporary);
  folder.write(files);
  return read(folder.path());
}

/// With random weights, a folder or ORG/NAME. The name of a built-in type means that type, whatever folders there are.
bool names_checkpoint(const fs::path& name) {
  if (is_definition_file(name) || std::ranges::count(built_in_definitions(), name.native())) return false;
  std::error_code ignored;
  return fs::is_directory(name, ignored) || (name.has_parent_path() && !fs::exists(name, ignored));
}

/// Calls `visit` with the key and the option of each special token that both a config and a search know.
template <class Visit>
void for_each_token(const Visit& visit) {
  visit("bos_token_id", &GenerateOptions::bos_token_id);
  visit("eos_token_id", &GenerateOptions::eos_token_id);
  visit("pad_token_id", &GenerateOptions::pad_token_id);
  visit("unk_token_id", &GenerateOptions::unk_token_id);
  visit("decoder_start_token_id", &GenerateOptions::decoder_start_token_id);
  visit("forced_bos_token_id", &GenerateOptions::forced_bos_token_id);
  visit("forced_eos_token_id", &GenerateOptions::forced_eos_token_id);
}

}  // namespace

bool is_definition_file(const fs::path& name) { return name.extension() == ".yaml" || name.extension() == ".yml"; }

Source::Source(std::string name, const ModelOptions& options) : name_(std::move(name)), options_(options) {
  require(!name_.empty(), "the name of the model is empty");
  if (!options.random_weights && is_toolkit_checkpoint(name_)) {
    toolkit_ = std::make_shared<ToolkitCheckpoint>(read_toolkit_checkpoint(name_));
    return;
  }
  require(options.dictionaries == DictionaryOptions(),
          "{}: only a .pt file of fairseq or OpenNMT-py takes --data, --bpe and the like", name_);
  if (options.random_weights && !names_checkpoint(name_)) return;
  require(!is_definition_file(name_),
          "{}: a definition has no weights: ask for random ones (--random-weights), or name a checkpoint and give "
          "this file as its definition (--definition)",
          name_);
  const HubOptions hub{.revision = options.revision,
                       .local_files_only = options.local_files_only,
                       .refresh = options.refresh,
                       .follow_links = options.follow_links,
                       .log = options.log,
                       .progress = options.progress};
  const Repository& named = repository_.emplace(name_, hub);
  if (!options.random_weights && !named.find("config.json") && named.find(adapter_config_file)) open_base(hub);
  require(adapter_ || options.base_model.empty(), "{}: holds no adapters, and so takes no base model", name_);
  modules_ = read_sentence_transformer(*repository_);
}

std::vector<Source> Source::open_all(const std::string& names, const ModelOptions& options) {
  std::error_code ignored;
  if (names.empty() || fs::exists(names, ignored)) return {Source(names, options)};
  require(names.find("://") == names.npos, "{}: name a model of the hub by its id, such as ORG/NAME", names);
  std::vector<Source> sources;
  for (size_t begin = 0, end = 0; end != names.size(); begin = end + 1) {
    end = std::min(names.find(':', begin), names.size());
    sources.emplace_back(names.substr(begin, end - begin), options);
  }
  return sources;
}

Network Source::network(DType dtype, NetworkOptions choices) const {
  choices.definition = options_.definition;
  choices.architecture = options_.architecture;
  choices.config = options_.config;
  choices.follow_links = options_.follow_links;
  if (toolkit_)
    return within(name_, [&] {
      return Network::translate("transformer", toolkit_->format, toolkit_->settings, toolkit_->tensors, choices);
    });
  if (options_.random_weights) {
    const RandomWeights weights{.seed = options_.seed, .dtype = dtype, .threads = options_.threads};
    return repository_ ? Network::random(*repository_, choices, weights, subfolder())
                       : Network::random(name_, choices, weights);
  }
  const auto load = [&](const NetworkOptions& chosen) {
    return Network::load(repository_.value(), chosen, subfolder());
  };
  return adapter_ ? read_adapter(*adapter_, choices, load) : load(choices);
}

std::optional<fs::path> Source::find(const std::string& file) const {
  return repository_ ? repository_->find(fs::path(subfolder()) / file) : std::nullopt;
}

std::optional<Dictionaries> Source::dictionaries(const LogCallback& log) const {
  return find_dictionaries(*toolkit_, options_.dictionaries, options_.follow_links, log);
}

bool Source::has_added_tokenizer() const {
  return !Tokenizer::files([&](const std::string& file) { return added_files_.contains(file); }).empty();
}

std::optional<Tokenizer> Source::tokenizer() const {
  if (toolkit_) {
    const std::optional<Dictionaries> found = dictionaries(options_.log);
    return found ? std::optional(Tokenizer::from_dictionaries(found->source, found->target)) : std::nullopt;
  }
  if (has_added_tokenizer()) return read_from(added_files_, Tokenizer::load);
  if (Tokenizer::files([&](const std::string& file) { return find(file).has_value(); }).empty()) return std::nullopt;
  return Tokenizer::load(folder());
}

ImageProcessor Source::image_processor() const {
  constexpr const char* file = "preprocessor_config.json";
  if (added_files_.contains(file))
    return read_from(added_files_, [&](const fs::path& folder) { return ImageProcessor(folder / file); });
  const auto config = find(file);
  require(config, "{}: there is no preprocessor_config.json to say how images become pixel values", name_);
  return ImageProcessor(*config);
}

Json Source::given_tokens() const {
  Json tokens = Json::object();
  for_each_token([&](const std::string& key, auto) {
    if (options_.config.contains(key)) tokens[key] = Yaml::parse(options_.config.at(key), key).evaluate({});
  });
  return tokens;
}

GenerationDefaults Source::generation_defaults() const {
  const auto stored = [&] {
    if (toolkit_) return parse_generation_config(toolkit_->generation_config);
    if (const auto added = added_files_.find("generation_config.json"); added != added_files_.end())
      return parse_generation_config(parse_json(added->second));
    return repository_ ? read_generation_defaults(*repository_) : GenerationDefaults{};
  };
  GenerationDefaults defaults = stored();
  const Json tokens = given_tokens();
  for_each_token([&](const char* key, auto option) {
    if (tokens.contains(key)) defaults.*option = parse_generation_config(tokens).*option;
  });
  return defaults;
}

}  // namespace weft
