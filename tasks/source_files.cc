// The parts of a Source that matter for saving it, and for finding an adapter's base.
#include "weft/formats/file.h"
#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/tokenizer/files.h"
#include "weft/formats/tokenizer/saved_dictionaries.h"
#include "weft/formats/toolkits/checkpoint.h"
#include "weft/tasks/source.h"

namespace weft {

namespace fs = std::filesystem;

void Source::open_base(HubOptions hub) {
  adapter_ = std::exchange(repository_, std::nullopt);
  const Repository& adapter = adapter_.value();
  AdapterBase base = read_adapter_base(adapter);
  std::error_code ignored;
  if (!options_.base_model.empty()) {
    base = {options_.base_model};
  } else if (fs::is_directory(name_, ignored) && adapter.is_on_disk(base_subfolder)) {
    base = {adapter.subfolder(base_subfolder).path()};
  } else {
    require(!base.name.empty() && stays_inside(base.name) && !fs::exists(base.name, ignored),
            "{}: the adapter's base, '{}', is not on the hub, and a file may not name a folder; give it (--base-model)",
            name_, base.name);
  }
  hub.revision = options_.revision = base.revision;
  repository_.emplace(base.name, hub);
}

std::optional<AdapterBase> Source::origin() const {
  if (!repository_ || options_.random_weights || !options_.definition.empty() || !options_.config.empty())
    return std::nullopt;
  std::error_code absent;
  if (const fs::path folder = fs::canonical(repository_->name(), absent); !absent) return AdapterBase{folder};
  return AdapterBase{repository_->name(), options_.revision};
}

std::vector<fs::path> Source::paths_in_use() const {
  std::vector<fs::path> paths = {name_};
  for (const auto& repository : {repository_, adapter_})
    if (repository) paths.push_back(repository->folder());
  return paths;
}

Files Source::tokenizer_files() const {
  if (toolkit_) {
    const std::optional<Dictionaries> found = dictionaries({});
    return found ? tokenizing::save_dictionaries(*found) : Files();
  }
  if (!repository_) return {};
  const auto exists = [&](const std::string& file) { return find(file).has_value(); };
  return weft::tokenizer_files(folder(), exists);
}

Files Source::settings_files() const {
  Files files;
  const fs::path own = subfolder();
  const auto copy = [&](const fs::path& name) {
    auto path = repository_.value().find(name);
    if (path) files[name] = MappedFile(*path).bytes();
    return path;
  };
  for (const char* name : {"preprocessor_config.json", "generation_config.json"}) copy(own / name);

  copy("config_sentence_transformers.json");
  const auto list = copy("modules.json");
  if (!list) return files;
  for (const std::string& name : transformer_config_names())
    if (copy(own / name)) break;
  for (const Json& module : read_json(*list)) {
    const fs::path folder = field<std::string>(module, "path");
    if (folder == own || folder.empty()) continue;
    copy(folder / "config.json");
    if (field<std::string>(module, "type").ends_with("Dense") && !copy(folder / "model.safetensors"))
      copy(folder / "pytorch_model.bin");
  }
  return files;
}

Files Source::files() const {
  Files files = repository_ ? settings_files() : Files();
  const fs::path own = subfolder();
  for (const Files& part : {has_added_tokenizer() ? Files() : tokenizer_files(), added_files_})
    for (const auto& [name, content] : part) files[own / name] = content;

  const std::string rules = own / "generation_config.json";
  if (toolkit_) files[rules] = toolkit_->generation_config.dump(2);
  if (const Json tokens = given_tokens(); !tokens.empty() && files.contains(rules)) {
    Json config = within(rules, [&] { return parse_json(files[rules]); });
    require(config.is_object(), "{}: {} is not a JSON object", name_, rules);
    config.update(tokens);
    files[rules] = config.dump(2);
  }
  return files;
}

}  // namespace weft
