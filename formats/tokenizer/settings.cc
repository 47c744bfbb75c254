#include "weft/formats/tokenizer/settings.h"

#include <set>

#include "weft/formats/tokenizer/description.h"
#include "weft/formats/tokenizer/lines.h"

namespace weft::tokenizing {

namespace {

/// In the order in which transformers gives ids to those that the vocabulary lacks.
constexpr std::string_view token_keys[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                           "pad_token", "cls_token", "mask_token"};

/// transformers writes 1e30 for a model with no limit.
constexpr double longest_real_limit = 1e9;

/// Calls `use` on the object in a file, if there is such a file.
template <class Use>
void with_object(const std::filesystem::path& path, Use use) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return;
  const Json object = read_json(path);
  within(path.native(), [&] {
    require(object.is_object(), "is not a JSON object");
    use(object);
  });
}

}  // namespace

Settings::Settings(const ModelFolder& folder) : path_(folder / files[0]), values_(Json::object()) {
  with_object(path_, [&](const Json& config) {
    values_ = config;
    family_ = field_or<std::string>(config, "tokenizer_class", "");
  });
  if (family_.empty()) {
    with_object(folder / "config.json", [&](const Json& config) {
      family_ = field_or(config, "tokenizer_class", field_or<std::string>(config, "model_type", ""));
    });
  }
  for (const std::string_view suffix : {"Fast", "Tokenizer"})
    if (family_.ends_with(suffix)) family_.resize(family_.size() - suffix.size());
  if (!find_field(values_, "added_tokens_decoder")) read_older_files(folder);
}

void Settings::read_older_files(const ModelFolder& folder) {
  with_object(folder / "special_tokens_map.json", [&](const Json& map) { values_.update(map); });
  with_object(folder / "added_tokens.json", [&](const Json& ids) {
    std::set<std::string> special;
    for (const AddedToken& token : special_tokens()) special.insert(token.content);
    for (const auto& [content, id] : ids.items())
      add_token(as<int64_t>(id), read_added_token(content, special.contains(content)));
  });
}

void Settings::set_defaults(const Json& defaults) {
  for (const auto& [key, value] : defaults.items()) values_.emplace(key, value);
}

std::optional<std::string> Settings::token(std::string_view key) const {
  const Json* entry = find_field(values_, key);
  if (!entry) return std::nullopt;
  return within(fmt::format("{}: {}", path_, key), [&] { return read_added_token(*entry).content; });
}

std::optional<int32_t> Settings::id(std::string_view key, const Pipeline& pipeline) const {
  const std::optional<std::string> content = token(key);
  return content && !content->empty() ? std::optional(pipeline.find(*content)) : std::nullopt;
}

void Settings::add_token(int64_t id, AddedToken token) { added_[id] = std::move(token); }

void Settings::add_special_token(std::string content) {
  extra_special_.push_back({.content = std::move(content), .special = true});
}

std::vector<AddedToken> Settings::special_tokens() const {
  std::vector<AddedToken> tokens;
  const auto add = [&](std::string_view key, const Json& entry) {
    tokens.push_back(within(key, [&] { return read_added_token(entry, true); }));
  };
  for (const std::string_view key : token_keys)
    if (const Json* entry = find_field(values_, key)) add(key, *entry);
  for (const auto& [key, entry] : values_.items())
    if (key.ends_with("_token") && entry.is_string()) add(key, entry);
  for (const std::string_view key : {"extra_special_tokens", "additional_special_tokens"})
    if (const Json* entries = find_field(values_, key))
      for (const Json& entry : *entries) add(key, entry);
  tokens.insert(tokens.end(), extra_special_.begin(), extra_special_.end());
  return tokens;
}

std::vector<AddedToken> Settings::added_tokens() const {
  std::map<int64_t, AddedToken> by_id = added_;
  if (const Json* decoder = find_field(values_, "added_tokens_decoder")) {
    for (const auto& [id, entry] : decoder->items()) {
      require(is_count(id) && id.size() < 10, "added_tokens_decoder: '{}' is not an id", id);
      by_id[std::stoll(id)] = read_added_token(entry);
    }
  }
  std::vector<AddedToken> tokens;
  std::set<std::string> contents;
  for (const auto& [id, token] : by_id) {
    contents.insert(token.content);
    tokens.push_back(token);
  }
  for (const AddedToken& token : special_tokens())
    if (contents.insert(token.content).second) tokens.push_back(token);
  return tokens;
}

void Settings::apply(Pipeline& pipeline, bool may_clean_up) const {
  const bool split_special = get<bool>("split_special_tokens").value_or(false);
  const std::vector<AddedToken> tokens = within(path_.native(), [&] { return added_tokens(); });
  within(path_.parent_path().native() + ": the added tokens", [&] {
    for (const AddedToken& token : tokens) pipeline.add_token(token, !(token.special && split_special));
  });
  pipeline.special_ids = {.bos = id("bos_token", pipeline),
                          .eos = id("eos_token", pipeline),
                          .pad = id("pad_token", pipeline),
                          .unk = id("unk_token", pipeline),
                          .mask = id("mask_token", pipeline)};
  for (const std::string_view key : token_keys)
    if (const std::optional<int32_t> special = id(key, pipeline)) pipeline.skipped.insert(*special);

  const double limit = get<double>("model_max_length").value_or(get<double>("max_len").value_or(0));
  if (limit >= 1 && limit <= longest_real_limit) pipeline.model_max_length = static_cast<size_t>(limit);
  const std::string side = get<std::string>("truncation_side").value_or("right");
  require(side == "left" || side == "right", "{}: truncation_side is '{}', not 'left' or 'right'", path_, side);
  pipeline.truncate_left = side == "left";

  may_clean_up |= get<bool>("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output").value_or(false);
  if (may_clean_up && get<bool>("clean_up_tokenization_spaces").value_or(false))
    std::ranges::move(decoders::clean_up_spaces(), std::back_inserter(pipeline.decoders));
}

}  // namespace weft::tokenizing
