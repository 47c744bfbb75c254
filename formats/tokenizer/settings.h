// What transformers keeps beside a vocabulary: tokenizer_config.json, and the older files of special and added tokens.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "weft/formats/json.h"
#include "weft/formats/tokenizer/pipeline.h"

namespace weft::tokenizing {

class Settings {
 public:
  static constexpr const char* files[] = {"tokenizer_config.json", "config.json", "special_tokens_map.json",
                                          "added_tokens.json"};

  explicit Settings(const ModelFolder& folder);

  /// The tokenizer's class, less "Tokenizer" and "Fast", or else the model's type. Empty if no file says.
  const std::string& family() const { return family_; }

  /// Fills in the settings that no file has.
  void set_defaults(const Json& defaults);

  template <class T>
  std::optional<T> get(std::string_view key) const {
    return within(path_.native(), [&] { return optional_field<T>(values_, key); });
  }

  /// The text of a special token such as "unk_token".
  std::optional<std::string> token(std::string_view key) const;
  std::optional<int32_t> id(std::string_view key, const Pipeline& pipeline) const;

  /// Takes a token that a vocabulary's own file adds. tokenizer_config.json has the last word on it.
  void add_token(int64_t id, AddedToken token);
  void add_special_token(std::string content);

  /// Gives `pipeline` its added tokens, special ids and limits. With `may_clean_up`, the setting of that name counts.
  void apply(Pipeline& pipeline, bool may_clean_up) const;

 private:
  void read_older_files(const ModelFolder& folder);
  std::vector<AddedToken> special_tokens() const;
  std::vector<AddedToken> added_tokens() const;

  std::filesystem::path path_;
  Json values_;
  std::string family_;
  std::map<int64_t, AddedToken> added_;  // By id.
  std::vector<AddedToken> extra_special_;
};

}  // namespace weft::tokenizing
