// Rows and JSON lines both become an object with a key for each member, which is then checked in one place.
#include "weft/formats/record_fields.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "weft/formats/ascii.h"
#include "weft/formats/json.h"

namespace weft {
namespace {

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

/// It may be written as text, and as data frames write it: 17.0.
int32_t whole_number(const Json& value) {
  const Json number = value.is_string() ? Json::parse(as<std::string>(value), nullptr, false) : value;
  const double found = number.is_number() ? number.get<double>() : NAN;
  require(found == std::floor(found) && std::abs(found) <= INT32_MAX, "expected a whole number, but found {}",
          excerpt(value));
  return static_cast<int32_t>(found);
}

/// A list is written as in JSON, or as one text with spaces between its items.
Json as_list(const Json& value) {
  if (value.is_array()) return value;
  const auto written = as<std::string>(value);
  if (trim(written).starts_with('[') && written.find_first_of(",\"'") != written.npos)
    return within(R"(expected a list such as ["a", "b"])", [&] { return parse_json(written); });
  std::istringstream items(written);
  return std::vector<std::string>(std::istream_iterator<std::string>(items), {});
}

std::vector<std::vector<float>> as_rows(const Json& value) {
  return within("expected rows such as [[1, 2], [3, 4]]", [&] {
    return as<std::vector<std::vector<float>>>(value.is_string() ? parse_json(as<std::string>(value)) : value);
  });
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
  using Texts = std::vector<std::string>;
  read("node", [&](const Json& value) { record.ids = {whole_number(value)}; });
  read("label", [&](const Json& value) { record.label = label_text(value); });
  read("words", [&](const Json& value) { record.words = as<Texts>(as_list(value)); });
  read("labels", [&](const Json& value) {
    for (const Json& item : as_list(value)) record.labels.push_back(label_text(item));
  });
  read("negatives",
       [&](const Json& value) { record.negatives = as<Texts>(value.is_array() ? value : Json::array({value})); });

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
