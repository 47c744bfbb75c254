// The names of the options' values.
#include "weft/tasks/generation/options.h"

#include "weft/tasks/training/spellings.h"

namespace weft {
namespace {

constexpr Spellings<4> rule_names = {"transformers", "fairseq", "gnmt", "opennmt"};
constexpr Spellings<3> stopping_names = {"false", "true", "never"};
constexpr Spellings<4> reason_names = {"eos", "length", "stop", "cancelled"};

}  // namespace

std::string to_string(SearchRules rules) { return std::string(rule_names.at(static_cast<int>(rules))); }
std::string to_string(FinishReason reason) { return std::string(reason_names.at(static_cast<int>(reason))); }

SearchRules parse_search_rules(std::string_view name) { return parse_spelling<SearchRules>("rules", name, rule_names); }
EarlyStopping parse_early_stopping(std::string_view name) {
  return parse_spelling<EarlyStopping>("early_stopping", name, stopping_names);
}

}  // namespace weft
