#include "weft/formats/tokenizer/saved_dictionaries.h"

#include <algorithm>
#include <array>

#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/tokenizer/dictionary.h"

namespace weft::tokenizing {

namespace {

constexpr const char* index_file = "dictionaries.json";
constexpr std::array sides = {std::pair("source", &Dictionaries::source), std::pair("target", &Dictionaries::target)};
constexpr std::array specials = {std::pair("bos", &SpecialIds::bos), std::pair("eos", &SpecialIds::eos),
                                 std::pair("pad", &SpecialIds::pad), std::pair("unk", &SpecialIds::unk)};
/// In the order of Segmentation.
constexpr std::array<std::string_view, 3> segmentations = {"none", "bpe", "sentencepiece"};

std::string subword_file(std::string_view side) { return fmt::format("{}.subwords", side); }

Dictionary read_side(const Json& entry) {
  const auto name = field<std::string>(entry, "segmentation");
  const auto* const kind = std::ranges::find(segmentations, name);
  require(kind != segmentations.end(), "segmentation is {}, not one of {}", excerpt(name),
          fmt::join(segmentations, ", "));
  Dictionary dictionary{.tokens = field<std::vector<std::string>>(entry, "tokens"),
                        .segmentation = static_cast<Segmentation>(kind - segmentations.begin()),
                        .append_eos = field<bool>(entry, "append_eos")};
  for (const auto& [key, id] : specials) dictionary.special.*id = optional_field<int32_t>(entry, key);
  return dictionary;
}

}  // namespace

std::map<std::string, std::string> save_dictionaries(const Dictionaries& dictionaries) {
  std::map<std::string, std::string> files;
  Json index;
  for (const auto& [side, member] : sides) {
    const Dictionary& dictionary = dictionaries.*member;
    Json& entry = index[side] = {{"segmentation", segmentations[static_cast<size_t>(dictionary.segmentation)]},
                                 {"append_eos", dictionary.append_eos},
                                 {"tokens", list_tokens(dictionary)}};
    for (const auto& [key, id] : specials)
      if (const std::optional<int32_t> value = special_ids_of(dictionary).*id) entry[key] = *value;
    if (dictionary.segmentation != Segmentation::none)
      files[subword_file(side)] = MappedFile(dictionary.segmentation_file).bytes();
  }
  files[index_file] = index.dump(1) + "\n";
  return files;
}

std::optional<Dictionaries> read_saved_dictionaries(const ModelFolder& folder) {
  const std::filesystem::path path = folder / index_file;
  if (std::error_code ignored; !exists(path, ignored)) return std::nullopt;
  const Json index = read_json(path);
  Dictionaries dictionaries;
  for (const auto& side : sides) {
    Dictionary& dictionary = dictionaries.*side.second;
    dictionary = within(path.native(), [&] { return read_side(field(index, side.first)); });
    dictionary.segmentation_file = folder / subword_file(side.first);
  }
  return dictionaries;
}

std::vector<std::string> list_saved_dictionaries(const std::function<bool(const std::string&)>& exists) {
  if (!exists(index_file)) return {};
  std::vector<std::string> files = {index_file};
  for (const auto& side : sides)
    if (exists(subword_file(side.first))) files.push_back(subword_file(side.first));
  return files;
}

}  // namespace weft::tokenizing
