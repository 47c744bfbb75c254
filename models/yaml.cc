// Copies yaml-cpp's tree within limits, and checks and evaluates the copy.
#include "weft/models/yaml.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "weft/formats/json.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

constexpr size_t max_bytes = 256 << 10, max_scalar_bytes = 1000, max_entries = 500;
constexpr int max_depth = 40;
constexpr int max_values = 20'000;  // An alias counts as often as it is used.

class Copier {
 public:
  explicit Copier(const std::string& file) : file_(file) {}

  Yaml copy(const YAML::Node& node, const YAML::Mark& mark, int depth) {
    Yaml yaml{.place = fmt::format("{}:{}", file_, std::max(mark.line, 0) + 1)};
    if (depth > max_depth) yaml.reject("values nest more than {} deep", max_depth);
    if (++values_ > max_values) yaml.reject("the file has more than {} values", max_values);
    if (node.IsScalar()) copy_scalar(node, yaml);
    if (node.IsMap()) copy_map(node, depth, yaml);
    if (node.IsSequence()) {
      yaml.kind = Yaml::Kind::list;
      for (const YAML::Node& item : node) yaml.children.push_back(copy(item, item.Mark(), depth + 1));
    }
    return yaml;
  }

 private:
  static void copy_scalar(const YAML::Node& node, Yaml& yaml) {
    yaml.kind = Yaml::Kind::scalar;
    yaml.text = node.Scalar();
    yaml.quoted = node.Tag() == "!";
    if (yaml.text.size() > max_scalar_bytes) yaml.reject("a value may have at most {} bytes", max_scalar_bytes);
    if (yaml.text.find('\n') != std::string::npos) yaml.reject("a value may not hold a line break");
    if (yaml.text.find('$') != std::string::npos)
      within(yaml.place + ": " + yaml.text, [&] { yaml.expression.emplace(yaml.text); });
  }

  void copy_map(const YAML::Node& node, int depth, Yaml& yaml) {
    yaml.kind = Yaml::Kind::map;
    if (node.size() > max_entries) yaml.reject("a map may have at most {} keys", max_entries);
    for (const auto& pair : node) {
      Yaml entry = copy(pair.second, pair.first.Mark(), depth + 1);
      entry.key = pair.first.Scalar();
      if (entry.key.empty() || entry.key.size() > max_scalar_bytes || entry.key.find('\n') != std::string::npos)
        entry.reject("a key must be a short line of text");
      if (std::ranges::count(yaml.children, entry.key, &Yaml::key)) entry.reject("the key '{}' is repeated", entry.key);
      yaml.children.push_back(std::move(entry));
    }
  }

  const std::string& file_;
  int values_ = 0;
};

void emit(const Yaml& yaml, YAML::Emitter& out) {
  if (yaml.kind == Yaml::Kind::null) out << YAML::Null;
  if (yaml.kind == Yaml::Kind::scalar) out << (yaml.quoted ? YAML::DoubleQuoted : YAML::Auto) << yaml.text;
  if (yaml.kind == Yaml::Kind::list) {
    out << YAML::BeginSeq;
    for (const Yaml& item : yaml.children) emit(item, out);
    out << YAML::EndSeq;
  }
  if (yaml.kind == Yaml::Kind::map) {
    out << YAML::BeginMap;
    for (const Yaml& entry : yaml.children) emit(entry, out << YAML::Key << entry.key << YAML::Value);
    out << YAML::EndMap;
  }
}

}  // namespace

Yaml Yaml::parse(std::string_view text, const std::string& file) {
  require(text.size() <= max_bytes, "{}: a definition may have at most {} bytes", file, max_bytes);
  try {
    const YAML::Node root = YAML::Load(std::string(text));
    return Copier(file).copy(root, root.Mark(), 0);
  } catch (const YAML::Exception& error) {
    fail("{}:{}: {}", file, error.mark.line + 1, error.msg);
  }
}

const std::vector<Yaml>& Yaml::entries() const {
  if (kind != Kind::map && kind != Kind::null) reject("expected keys with values");
  return children;
}

std::span<const Yaml> Yaml::items() const {
  return kind == Kind::list || kind == Kind::null ? std::span(children) : std::span(this, 1);
}

const std::string& Yaml::word() const {
  if (kind != Kind::scalar) reject("expected a name");
  return text;
}

const Yaml& Yaml::operator[](std::string_view name) const {
  static const Yaml absent;
  const auto found = std::ranges::find(entries(), name, &Yaml::key);
  return found == children.end() ? absent : *found;
}

void Yaml::allow_keys(std::span<const std::string> known, std::string_view owner) const {
  for (const Yaml& entry : entries()) {
    if (std::ranges::count(known, entry.key)) continue;
    const std::string hint = suggestion(entry.key, known);
    entry.reject("{} has no key '{}'{}", owner, entry.key,
                 hint.empty() ? fmt::format("; it has {}", fmt::join(known, ", ")) : hint);
  }
}

void Yaml::allow_variables(const std::vector<std::string>& known) const {
  for (const Yaml& child : children) child.allow_variables(known);
  if (!expression) return;
  for (const std::string& name : expression->variables())
    if (!std::ranges::count(known, name)) reject("${} is not defined{}", name, suggestion(name, known));
}

std::string Yaml::to_text() const {
  YAML::Emitter out;
  emit(*this, out);
  return fmt::format("{}\n", out.c_str());
}

Json Yaml::evaluate(const Lookup& lookup) const {
  if (expression) return within(text, [&] { return expression->evaluate(lookup); });
  if (kind == Kind::scalar) return quoted ? Json(text) : literal(text);
  Json value = kind == Kind::list ? Json::array() : kind == Kind::map ? Json::object() : Json();
  for (const Yaml& child : children)
    (kind == Kind::map ? value[child.key] : value.emplace_back()) = child.evaluate(lookup);
  return value;
}

}  // namespace weft
