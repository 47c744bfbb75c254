// Rows and JSON lines both become an object with a key for each member, which is then checked in one place.
#include "weft/formats/record_fields.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "weft/formats/ascii.h"
#include "weft/formats/decimal.h"
#include "weft/formats/json.h"

namespace weft {
namespace {

using Texts = std::vector<std::string>;

constexpr size_t max_items = 1'000'000;

/// A column or key, however it is written: " Text Pair" is text_pair.
std::string plain_name(std::string_view written) {
  std::string name = ascii_lower(trim(written));
  std::ranges::replace_if(
      name, [](char c) { return c == ' ' || c == '-'; }, '_');
  return name;
}

bool is_input(std::string_view member) {
  return member == "text" || member == "image" || member == "ids" || member == "words" || member == "node" ||
         member == "features";
}

std::string label_text(const Json& value) {
  if (!value.is_primitive() || value.is_null()) fail("expected a name or a number, but found {}", excerpt(value));
  std::string text(trim(value.is_string() ? as<std::string>(value) : value.dump()));
  require(!text.empty(), "it is empty");
  return text;
}

/// It may be written as text.
int32_t whole_number(const Json& value) {
  const std::string text = value.is_string() ? as<std::string>(value) : value.dump();
  const std::optional<int32_t> number = whole_number_in(trim(text));
  if (!number || may_group_thousands(text)) fail("expected a plain whole number, but found {}", excerpt(value));
  return *number;
}

void require_short_list(size_t items) { require(items <= max_items, "a list may have up to {} items", max_items); }

/// `read` of each item of a JSON list.
template <class Read>
Texts texts_in(const Json& list, const Read& read) {
  require_short_list(list.size());
  Texts texts;
  for (const Json& item : list) texts.push_back(read(item));
  return texts;
}

Texts split_at_spaces(std::string_view text) {
  std::istringstream stream{std::string(text)};
  Texts items;
  for (std::string item; stream >> item; require_short_list(items.size())) items.push_back(std::move(item));
  return items;
}

/// A list is written as in JSON, or as one text with spaces between its items. NumPy puts brackets around such labels,
/// but those around words are words.
Texts as_list(const Json& value, bool are_labels) {
  const auto read = are_labels ? label_text : as<std::string>;
  if (value.is_array()) return texts_in(value, read);
  const auto written = as<std::string>(value);
  const std::string_view text = trim(written);
  if (!text.starts_with('[') || !text.ends_with(']')) return split_at_spaces(text);
  if (text.find_first_of(",\"'") == text.npos)
    return split_at_spaces(are_labels ? text.substr(1, text.size() - 2) : text);
  return texts_in(within(R"(expected a list such as ["a", "b"])", [&] { return parse_json(text); }), read);
}

std::vector<std::vector<float>> as_rows(const Json& value) {
  using Rows = std::vector<std::vector<float>>;
  Rows rows = within("expected rows such as [[1, 2], [3, 4]]", [&] {
    return value.is_string() ? as<Rows>(parse_json(as<std::string>(value))) : as<Rows>(value);
  });
  for (size_t row = 0; row < rows.size(); ++row)
    require(std::ranges::all_of(rows[row], [](float x) { return std::isfinite(x); }),
            "row {} has a number that is not finite in float32", row + 1);
  return rows;
}

}  // namespace

RecordFields::RecordFields(RecordSchema schema, std::filesystem::path folder)
    : schema_(std::move(schema)), folder_(std::move(folder)) {
  for (auto& field : schema_.fields) std::ranges::transform(field.names, field.names.begin(), plain_name);
}

std::vector<std::string> RecordFields::members(std::span<const std::string> names, bool are_columns) const {
  std::vector<std::string> plain(names.size()), found(names.size());
  std::ranges::transform(names, plain.begin(), plain_name);
  for (const RecordSchema::Field& field : schema_.fields) {
    const auto name = std::ranges::find_first_of(field.names, plain);
    if (name == field.names.end()) continue;
    if (std::ranges::count(plain, *name) > 1)
      are_columns ? fail("two columns are named '{}'", *name) : fail("'{}' is given twice", *name);
    found[std::ranges::find(plain, *name) - plain.begin()] = field.member;
  }
  return found;
}

std::vector<std::string> RecordFields::columns(std::span<const std::string> header) const {
  const std::vector<std::string> found = members(header, true);
  return std::ranges::any_of(found, is_input) ? found : std::vector<std::string>();
}

Json RecordFields::json_fields(std::string_view line) const {
  Json object = parse_json(line), fields = Json::object();
  if (!object.is_object()) fail("expected one JSON object on each line, but found {}", excerpt(object));
  std::vector<std::string> keys;
  for (const auto& entry : object.items()) keys.push_back(entry.key());
  const std::vector<std::string> found = members(keys, false);
  for (size_t i = 0; i < keys.size(); ++i)
    if (!found[i].empty()) fields[found[i]] = std::move(object[keys[i]]);
  return fields;
}

bool RecordFields::is_json_record(std::string_view line) const try {
  return trim(line).starts_with('{') && !parse_json(line).empty();
} catch (const Error&) {
  return false;
}

void RecordFields::read_json(std::string_view line, Record& record) const { fill(record, json_fields(line)); }

// A table cannot leave a field out, so an empty cell does: all but a target, and a text that is the only input.
void RecordFields::read_row(std::span<const std::string> columns, std::span<std::string> cells, Record& record) const {
  Json fields = Json::object();
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string& member = columns[i];
    if (member == "text" || member == "target" || (member == "text_pair" && !cells[i].empty())) {
      fields[member] = std::move(cells[i]);
    } else if (member.empty() || trim(cells[i]).empty()) {
      continue;
    } else if (member.ends_with("ids")) {
      fields[member] = within(member + " must be a list such as [1, 2]", [&] { return parse_json(cells[i]); });
    } else {
      fields[member] = trim(cells[i]);
    }
  }
  if ((fields.contains("image") || fields.contains("ids")) && fields.value("text", "?").empty()) fields.erase("text");
  fill(record, fields);
}

void RecordFields::fill(Record& record, const Json& fields) const {
  record.text = optional_field<std::string>(fields, "text");
  record.text_pair = optional_field<std::string>(fields, "text_pair");
  record.target = optional_field<std::string>(fields, "target");
  record.ids = optional_field<std::vector<int32_t>>(fields, "ids");
  record.target_ids = optional_field<std::vector<int32_t>>(fields, "target_ids");
  if (const auto image = optional_field<std::string>(fields, "image")) record.image = folder_ / *image;

  const auto read = [&](std::string_view member, const auto& take) {
    if (const Json* value = find_field(fields, member)) within(member, [&] { take(*value); });
  };
  read("node", [&](const Json& value) { record.ids = {whole_number(value)}; });
  read("label", [&](const Json& value) { record.label = label_text(value); });
  read("words", [&](const Json& value) { record.words = as_list(value, false); });
  read("labels", [&](const Json& value) { record.labels = as_list(value, true); });
  read("negatives", [&](const Json& value) {
    record.negatives = value.is_array() ? texts_in(value, as<std::string>) : Texts{as<std::string>(value)};
  });

  // Beside another input, a field of that name may well mean something else.
  if (!record.text && !record.image && !record.ids && !find_field(fields, "words")) {
    read("features", [&](const Json& value) { record.features = as_rows(value); });
    require(!record.features.empty(), "the record has no {}", inputs());
  }
  for (const RecordSchema::Field& field : schema_.fields)
    require(!field.required || find_field(fields, field.member), "the record has no '{}'{}", field.names[0],
            schema_.advice);
}

std::string RecordFields::inputs() const {
  std::vector<std::string> names;
  for (const RecordSchema::Field& field : schema_.fields)
    if (is_input(field.member)) names.push_back('\'' + field.names[0] + '\'');
  const std::string others = fmt::to_string(fmt::join(names.begin(), names.end() - 1, ", "));
  return others + (others.empty() ? "" : " or ") + names.back() + schema_.advice;
}

}  // namespace weft
