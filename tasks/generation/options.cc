// The names of the options' values.
#include "weft/tasks/generation/options.h"

#include <algorithm>
#include <array>
#include <span>

#include "weft/runtime/require.h"

namespace weft {
namespace {

// In the order of their enums.
constexpr std::array<std::string_view, 4> rule_names = {"transformers", "fairseq", "gnmt", "opennmt"};
constexpr std::array<std::string_view, 3> stopping_names = {"false", "true", "never"};
constexpr std::array<std::string_view, 4> reason_names = {"eos", "length", "stop", "cancelled"};

template <class Enum>
Enum parse(std::string_view option, std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "{} is {} or {}, not '{}'", option, fmt::join(names.first(names.size() - 1), ", "),
          names.back(), name);
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string to_string(SearchRules rules) { return std::string(rule_names.at(static_cast<int>(rules))); }
std::string to_string(FinishReason reason) { return std::string(reason_names.at(static_cast<int>(reason))); }

SearchRules parse_search_rules(std::string_view name) { return parse<SearchRules>("rules", rule_names, name); }
EarlyStopping parse_early_stopping(std::string_view name) {
  return parse<EarlyStopping>("early_stopping", stopping_names, name);
}

}  // namespace weft
