// Copies a checkpoint's tokenizer, or describes the one of bytes.
#include "weft/formats/tokenizer/files.h"

#include "weft/formats/ascii.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/tokenizer/families.h"
#include "weft/formats/tokenizer/settings.h"
#include "weft/formats/tokenizer/unicode.h"

namespace weft {
namespace {

constexpr const char *settings_file = "tokenizer_config.json", *chat_template_file = "chat_template.jinja";
constexpr const char *bos = "<s>", *eos = "</s>", *pad = "<pad>", *mask = "<mask>";

/// The class for a name from `Settings::family`, which may be a model type.
std::optional<std::string> class_named(std::string name) {
  for (const tokenizing::Family& family : tokenizing::families()) {
    if (!std::ranges::count(family.names, name)) continue;
    std::erase(name, '-');
    for (const std::string_view known : family.names)
      if (ascii_lower(known) == ascii_lower(name)) return fmt::format("{}Tokenizer", known);
  }
  return std::nullopt;
}

Json framed(Framing framing, std::initializer_list<const char*> texts) {
  Json slots = Json::array();
  const auto add = [&](const char* kind, const char* id) { slots.push_back({{kind, {{"id", id}, {"type_id", 0}}}}); };
  if (framing.bos) add("SpecialToken", bos);
  for (const char* text : texts) {
    add("Sequence", text);
    if (framing.eos) add("SpecialToken", eos);
  }
  return slots;
}

}  // namespace

Files tokenizer_files(const ModelFolder& folder, const std::function<bool(const std::string&)>& exists) {
  std::vector<std::string> names = Tokenizer::files(exists);
  if (names.empty()) return {};
  std::erase(names, "config.json");
  if (exists(chat_template_file)) names.emplace_back(chat_template_file);
  Files files;
  for (const std::string& name : names) files[name] = MappedFile(folder / name).bytes();

  const tokenizing::Settings settings(folder);
  if (const auto name = class_named(settings.family()); name && !settings.get<std::string>("tokenizer_class")) {
    Json config = files.contains(settings_file) ? parse_json(files[settings_file]) : Json::object();
    config["tokenizer_class"] = *name;
    files[settings_file] = config.dump(2);
  }
  return files;
}

Files byte_tokenizer_files(Framing framing) {
  Json vocabulary, added, special;
  for (int byte = 0; byte < 256; ++byte) vocabulary[tokenizing::to_utf8(tokenizing::byte_symbol(byte))] = byte;
  for (const char* token : {bos, eos, pad, mask}) {
    const size_t id = vocabulary.size();
    vocabulary[token] = id;
    added.push_back({{"id", id}, {"content", token}, {"special", true}});
    for (const char* flag : {"single_word", "lstrip", "rstrip", "normalized"}) added.back()[flag] = false;
    special[token] = {{"id", token}, {"ids", Json::array({id})}, {"tokens", Json::array({token})}};
  }
  const Json bytes = {
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
  const Json description = {{"version", "1.0"},
                            {"added_tokens", added},
                            {"pre_tokenizer", bytes},
                            {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::array()}}},
                            {"post_processor",
                             {{"type", "TemplateProcessing"},
                              {"single", framed(framing, {"A"})},
                              {"pair", framed(framing, {"A", "B"})},
                              {"special_tokens", special}}},
                            {"decoder", bytes}};
  const Json settings = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                         {"bos_token", bos},
                         {"eos_token", eos},
                         {"pad_token", pad},
                         {"mask_token", mask}};
  return {{"tokenizer.json", description.dump(2)}, {settings_file, settings.dump(2)}};
}

}  // namespace weft
