// Unfolds a pickle's graph of values into a JSON tree.
#include <algorithm>

#include "weft/formats/json.h"
#include "weft/formats/pickle.h"

namespace weft {
namespace {

using Kind = PickleValue::Kind;

class Unfolder {
 public:
  /// Each value costs 1 of the `budget`, and each 16 bytes of text another.
  Unfolder(std::span<const PickleValue* const> enclosing, size_t budget)
      : enclosing_(enclosing.begin(), enclosing.end()), budget_(budget) {}

  Json unfold(const PickleValue& value) {
    spend(value.text.size() + value.name().size());
    if (std::ranges::find(enclosing_, &value) != enclosing_.end()) return nullptr;
    require(std::ssize(enclosing_) < max_json_depth, "the pickle is nested more than {} deep", max_json_depth);
    enclosing_.push_back(&value);
    Json json = unfold_by_kind(value);
    enclosing_.pop_back();
    return json;
  }

 private:
  void spend(size_t text_bytes) {
    const size_t cost = 1 + text_bytes / 16;
    require(cost <= budget_, "the pickle repeats its values too often to be unfolded");
    budget_ -= cost;
  }

  Json unfold_by_kind(const PickleValue& value) {
    switch (value.kind) {
      case Kind::boolean: return value.integer != 0;
      case Kind::integer: return value.integer;
      case Kind::real: return value.real;
      case Kind::text: return value.text;
      case Kind::list:
      case Kind::dictionary: return unfold_items(value);
      case Kind::global: return value.name();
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
    std::string written = key.dump(-1, ' ', false, Json::error_handler_t::replace);
    spend(written.size());  // Keys within keys double their escapes.
    return written;
  }

  Json unfold_instance(const PickleValue& value) {
    if (value.is_tensor()) return {{"__class__", "torch.Tensor"}};
    // These containers are pickled as a call whose one argument is their content.
    const std::string name = value.name();
    for (const char* container :
         {"collections.Counter", "builtins.set", "builtins.frozenset", "__builtin__.set", "__builtin__.frozenset"})
      if (name == container && value.arguments->items.size() == 1) return unfold(*value.arguments->items[0]);

    Json json = {{"__class__", name}};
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
  constexpr size_t values_per_byte = 4, spare_values = 100'000;
  return Unfolder(trail.first(trail.size() - 1), values_per_byte * bytes_ + spare_values).unfold(*trail.back());
}

}  // namespace weft
