// Unfolds a pickle's graph of values into a JSON tree.
#include <utf8proc.h>

#include <algorithm>

#include "weft/formats/json.h"
#include "weft/formats/pickle.h"

namespace weft {
namespace {

using Kind = PickleValue::Kind;

/// Bytes, and the strings of Python 2, need not be UTF-8. JSON must be.
std::string as_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    utf8proc_int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &code);
    text += size > 0 ? bytes.substr(0, size) : "\uFFFD";
    bytes.remove_prefix(size > 0 ? size : 1);
  }
  return text;
}

class Unfolder {
 public:
  /// Each value costs 1 of the `budget`, and each 16 bytes of text another. An instance costs 4.
  Unfolder(std::span<const PickleValue* const> enclosing, size_t budget)
      : enclosing_(enclosing.begin(), enclosing.end()), budget_(budget) {}

  Json unfold(const PickleValue& value) {
    spend(value.kind == Kind::instance ? 4 : 1, value.text.size() + value.name().size());
    if (std::ranges::find(enclosing_, &value) != enclosing_.end()) return nullptr;
    require(std::ssize(enclosing_) < max_json_depth, "the pickle is nested more than {} deep", max_json_depth);
    enclosing_.push_back(&value);
    Json json = unfold_by_kind(value);
    enclosing_.pop_back();
    return json;
  }

 private:
  void spend(size_t values, size_t text_bytes) {
    const size_t cost = values + text_bytes / 16;
    require(cost <= budget_, "the pickle is too large, or repeats its values too often, to be unfolded");
    budget_ -= cost;
  }

  Json unfold_by_kind(const PickleValue& value) {
    switch (value.kind) {
      case Kind::boolean: return value.integer != 0;
      case Kind::integer: return value.integer;
      case Kind::real: return value.real;
      case Kind::text: return as_utf8(value.text);
      case Kind::list:
      case Kind::dictionary: return unfold_items(value);
      case Kind::global: return as_utf8(value.name());
      case Kind::instance: return unfold_instance(value);
      default: return nullptr;
    }
  }

  Json unfold_items(const PickleValue& value) {
    Json json = value.keyed ? Json::object() : Json::array();
    for (auto item = value.items.begin(); item != value.items.end(); ++item) {
      if (value.keyed) {
        const std::string key = unfold_key(**item);
        json[key] = unfold(**++item);
      } else {
        json.push_back(unfold(**item));
      }
    }
    return json;
  }

  std::string unfold_key(const PickleValue& value) {
    const Json key = unfold(value);
    if (key.is_string()) return key.get<std::string>();
    std::string written = key.dump();
    spend(1, written.size());  // Keys within keys double their escapes.
    return written;
  }

  Json unfold_instance(const PickleValue& value) {
    if (value.is_tensor()) return {{"__class__", "torch.Tensor"}};
    // These containers are pickled as a call whose one argument is their content.
    const std::string name = value.name();
    for (const char* container :
         {"collections.Counter", "builtins.set", "builtins.frozenset", "__builtin__.set", "__builtin__.frozenset"})
      if (name == container && value.arguments->items.size() == 1) return unfold(*value.arguments->items[0]);

    Json json = {{"__class__", as_utf8(name)}};
    if (!value.arguments->items.empty()) json["__args__"] = unfold(*value.arguments);
    if (value.state) json["__state__"] = unfold(*value.state);
    if (!value.items.empty()) json["__items__"] = unfold_items(value);
    return json;
  }

  std::vector<const PickleValue*> enclosing_;
  size_t budget_;
};

}  // namespace

Json Pickle::json(std::span<const PickleValue* const> trail) const {
  constexpr size_t values_per_byte = 4, spare_values = 100'000, max_values = 8'000'000;
  const size_t budget = std::min(values_per_byte * bytes_ + spare_values, max_values);
  return Unfolder(trail.first(trail.size() - 1), budget).unfold(*trail.back());
}

}  // namespace weft
