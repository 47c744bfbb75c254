// Weighs trees of values.
#include "weft/models/allowance.h"

#include "weft/formats/json.h"

namespace weft {
namespace {

constexpr size_t bytes_per_value = 32;

}  // namespace

void Allowance::spend(size_t values) {
  spent_ += values;
  require(spent_ <= limit_, "the definition comes to more than {} values, with each use of one counted", limit_);
}

void Allowance::spend_on(const Yaml& yaml) {
  spend(1 + (yaml.key.size() + yaml.text.size()) / bytes_per_value);
  for (const Yaml& child : yaml.children) spend_on(child);
}

void Allowance::spend_on(const Json& value, int depth) {
  require(depth <= max_json_depth, "a computed value is nested more than {} deep", max_json_depth);
  spend(1 + (value.is_string() ? value.get_ref<const std::string&>().size() / bytes_per_value : 0));
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (value.is_object()) spend(item.key().size() / bytes_per_value);
    spend_on(*item, depth + 1);
  }
}

Yaml Allowance::copy(const Yaml& yaml) {
  within(yaml.place, [&] { spend_on(yaml); });
  return yaml;
}

Json Allowance::evaluate(const Yaml& yaml, const Lookup& lookup) {
  spend_on(yaml);
  return yaml.evaluate([&](const std::string& name) {
    Json value = lookup(name);
    spend_on(value);
    return value;
  });
}

}  // namespace weft
