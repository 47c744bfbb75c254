// Wraps nlohmann's parser and its exceptions.
#include "weft/formats/json.h"

#include "weft/formats/file.h"
#include "weft/formats/mapped_file.h"

namespace weft {

namespace {

// Together they keep a parsed text within about 1 GiB.
constexpr size_t max_bytes = size_t{256} << 20;
constexpr int64_t max_items = 10'000'000;

/// Bounds the nesting and the count of values, and respells Python's non-finite numbers. Returns nothing if `text` has
/// none of them. The new spellings hold no line break, so the parser's line numbers stay right.
std::optional<std::string> standardize(std::string_view text) {
  std::optional<std::string> standard;
  size_t copied = 0;
  const auto respell = [&](size_t at, std::string_view word, std::string_view spelling) {
    if (at < copied || !text.substr(at).starts_with(word)) return;
    if (!standard) standard.emplace();
    standard->append(text.substr(copied, at - copied)).append(spelling);
    copied = at + word.size();
  };
  require(text.size() <= max_bytes, "JSON is longer than the limit of {} MiB", max_bytes >> 20);
  int64_t depth = 0, items = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
    } else if (c == '[' || c == '{') {
      require(++depth <= max_json_depth, "JSON is nested more than {} deep", max_json_depth);
      ++items;
    } else if (c == ',' || c == ':') {
      ++items;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == 'N') {
      respell(i, "NaN", "null");
    } else if (c == 'I') {
      respell(i, "Infinity", "1.7976931348623157e308");
    } else {
      require(c != '\0', "not valid JSON: byte {} is zero, as in UTF-16 or a binary file", i);
    }
  }
  require(items <= max_items, "JSON holds more than {} values and keys", max_items);
  if (standard) standard->append(text.substr(copied));
  return standard;
}

}  // namespace

Json parse_json(std::string_view text) {
  const std::optional<std::string> standard = standardize(text);
  try {
    return Json::parse(standard ? *standard : text);
  } catch (const Json::exception& error) {
    // The message reads "[json.exception.ID] parse error at PLACE: CAUSE; last read: 'TOKEN'". A token has any length.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    // A lone line is part of something else, such as JSON Lines, whose own line number is the one that counts.
    constexpr std::string_view first_line = "parse error at line 1, ";
    if (message.starts_with(first_line) && text.find('\n') == text.npos) message.remove_prefix(first_line.size());
    fail("not valid JSON: {}", message.substr(0, std::min<size_t>(message.find("; last read"), 200)));
  }
}

Json read_json(const std::filesystem::path& path) {
  const MappedFile file(path);
  return within(path.native(), [&] { return parse_json(file.bytes()); });
}

void write_json(const std::filesystem::path& path, const Json& value) {
  write_atomically(path, true, value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

std::string excerpt(const Json& value) {
  constexpr size_t limit = 60;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= limit ? text : text.substr(0, limit) + "...";
}

const Json* find_field(const Json& object, std::string_view key) {
  if (!object.is_object()) fail("expected an object, but found {}", excerpt(object));
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& field(const Json& object, std::string_view key) {
  const Json* value = find_field(object, key);
  require(value, "'{}' is missing", key);
  return *value;
}

}  // namespace weft
