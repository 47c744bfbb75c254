// Builds the tree from yaml-cpp's events, within limits, and checks and evaluates it.
#include "weft/models/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>

#include "weft/formats/json.h"
#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

constexpr size_t max_depth = 40, max_scalar_bytes = 1000, max_entries = 500;

class Builder final : public YAML::EventHandler {
 public:
  Builder(const std::string& file, const YamlRules& rules) : file_(file), rules_(rules), root_(at({})) {}

  Yaml take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true)) at(mark).reject("the document has ended, but more follows");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(counted(at(mark)), anchor); }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Yaml yaml = at(mark, Yaml::Kind::scalar);
    if (!rules_.free_text) {
      if (text.size() > max_scalar_bytes) yaml.reject("a key or a value may have at most {} bytes", max_scalar_bytes);
      if (text.find('\n') != std::string::npos) yaml.reject("a key or a value may not hold a line break");
      within(yaml.place, [&] { tokenizing::require_utf8(text); });
    }
    yaml.text = text;
    yaml.quoted = tag == "!";
    add(counted(std::move(yaml)), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchored_.contains(anchor)) at(mark).reject("an alias cannot stand within its own value");
    add(counted(anchored_[anchor]), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open_.push_back({counted(at(mark, Yaml::Kind::list)), anchor});
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open_.push_back({counted(at(mark, Yaml::Kind::map)), anchor});
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  /// A list or a map whose end has not come.
  struct Open {
    Yaml yaml;
    YAML::anchor_t anchor;
    std::optional<Yaml> key;  // Whose value comes next.
  };

  Yaml at(const YAML::Mark& mark, Yaml::Kind kind = Yaml::Kind::null) const {
    return {.kind = kind, .place = fmt::format("{}:{}", file_, std::max(mark.line, 0) + 1)};
  }

  bool expects_key() const { return !open_.empty() && open_.back().yaml.kind == Yaml::Kind::map && !open_.back().key; }

  Yaml counted(Yaml yaml) {
    if (expects_key() && yaml.text.empty()) yaml.reject("a key must be text");
    count(yaml, open_.size());
    return yaml;
  }

  void count(const Yaml& yaml, size_t depth) {
    bytes_ += yaml.key.size() + yaml.text.size();
    if (depth > max_depth) yaml.reject("values nest more than {} deep", max_depth);
    if (!expects_key() && ++values_ > rules_.values) yaml.reject("the file has more than {} values", rules_.values);
    if (bytes_ > rules_.bytes) yaml.reject("with its aliases, the file has more than {} bytes", rules_.bytes);
    for (const Yaml& child : yaml.children) count(child, depth + 1);
  }

  void close() {
    Open closed = std::move(open_.back());
    open_.pop_back();
    add(std::move(closed.yaml), closed.anchor);
  }

  void add(Yaml yaml, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      count(yaml, open_.size());
      anchored_[anchor] = yaml;
    }
    if (expects_key()) {
      if (yaml.text == "<<")
        yaml.reject("the merge key << is not supported{}", rules_.free_text ? "" : "; use `defaults` or `extends`");
      open_.back().key = std::move(yaml);
      return;
    }
    if (!rules_.free_text && yaml.text.find('$') != std::string::npos)
      within(yaml.place + ": " + yaml.text, [&] { yaml.expression.emplace(yaml.text); });
    if (open_.empty()) {
      root_ = std::move(yaml);
    } else if (std::optional<Yaml> key = std::exchange(open_.back().key, std::nullopt)) {
      yaml.key = std::move(key->text);
      yaml.place = std::move(key->place);
      open_.back().yaml.add_entry(std::move(yaml));
    } else {
      open_.back().yaml.children.push_back(std::move(yaml));
    }
  }

  const std::string& file_;
  const YamlRules& rules_;
  Yaml root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Yaml> anchored_;
  size_t values_ = 0, bytes_ = 0;
  bool started_ = false;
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

Yaml Yaml::parse(std::string_view text, const std::string& file, const YamlRules& rules) {
  require(text.size() <= rules.bytes, "{}: the file may have at most {} bytes", file, rules.bytes);
  try {
    std::string lines(text);
    if (lines.find('\n') == lines.npos) std::ranges::replace(lines, '\r', '\n');  // yaml-cpp knows only LF and CRLF.
    std::istringstream stream(lines);
    YAML::Parser parser(stream);
    Builder builder(file, rules);
    while (parser.HandleNextDocument(builder)) {
    }
    return builder.take();
  } catch (const YAML::Exception& error) {
    fail("{}:{}: not valid YAML: {}", file, error.mark.line + 1, error.msg);
  }
}

void Yaml::add_entry(Yaml entry) {
  if (children.size() == max_entries) entry.reject("a map may have at most {} keys", max_entries);
  if (std::ranges::count(children, entry.key, &Yaml::key)) entry.reject("the key '{}' is repeated", entry.key);
  children.push_back(std::move(entry));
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
