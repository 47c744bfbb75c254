// Strips prefixes, rewrites runs of dotted parts, and cuts stacked tensors.
#include "weft/models/name_map.h"

#include <algorithm>

#include "weft/formats/byte_reader.h"

namespace weft {
namespace {

using Parts = std::vector<std::string_view>;

/// The names that `rule` makes of `name`: none if it does not match.
std::vector<std::string> new_names(const Rename& rule, const std::string& name) {
  const Parts parts = split_at(name, '.'), pattern = split_at(rule.from, '.');
  const auto matches = [](std::string_view part, std::string_view wanted) { return wanted == "*" || part == wanted; };
  const auto run = std::search(parts.begin(), parts.end(), pattern.begin(), pattern.end(), matches);
  if (run == parts.end()) return {};
  std::vector<std::string> names;
  for (const std::string& to : rule.to) {
    Parts result(parts.begin(), run);
    auto star = pattern.begin();
    for (const std::string_view part : split_at(to, '.')) {
      if (part == "*") star = std::find(star, pattern.end(), "*");
      result.push_back(part == "*" && star != pattern.end() ? run[star++ - pattern.begin()] : part);
    }
    result.insert(result.end(), run + std::ssize(pattern), parts.end());
    names.emplace_back(checked_name(fmt::to_string(fmt::join(result, "."))));
  }
  return names;
}

/// Applies `rules` until one cuts the tensor. Its pieces keep the names that the cut gives them.
void add_renamed(std::string name, const StoredTensor& tensor, const std::vector<Rename>& rules,
                 std::map<std::string, StoredTensor>& renamed) {
  const auto add = [&](const std::string& new_name, const Tensor& values) {
    const auto [entry, is_new] =
        renamed.emplace(new_name, StoredTensor{values, tensor.stored_name, tensor.outside_body});
    require(is_new, "the tensors '{}' and '{}' both stand for '{}'", entry->second.stored_name, tensor.stored_name,
            new_name);
    require_tensor_count(renamed.size());
  };
  for (const Rename& rule : rules) {
    const std::vector<std::string> names = new_names(rule, name);
    if (names.size() == 1) name = names.front();
    if (names.size() <= 1) continue;
    const Shape& shape = tensor.values.shape;
    require(!shape.empty() && shape[0] % names.size() == 0, "the tensor '{}' of shape {} has no {} equal parts",
            tensor.stored_name, shape, names.size());
    const int64_t rows = shape[0] / std::ssize(names);
    for (int64_t i = 0; i < std::ssize(names); ++i) add(names[i], tensor.values.slice(0, i * rows, (i + 1) * rows));
    return;
  }
  add(name, tensor.values);
}

}  // namespace

std::map<std::string, StoredTensor> rename(const Tensors& checkpoint, const NameMap& names) {
  constexpr size_t max_rules = 200;  // Each is tried on each tensor.
  require(names.renames.size() <= max_rules, "the definition has more than {} rules for renaming", max_rules);
  const std::string prefix = names.prefix + ".";
  const auto has_prefix = [&](const std::string& name) { return name.starts_with(prefix); };
  const bool any_prefix = std::ranges::any_of(checkpoint, has_prefix, &Tensors::value_type::first);
  std::map<std::string, StoredTensor> renamed;
  for (const auto& [name, values] : checkpoint)
    add_renamed(name.substr(has_prefix(name) ? prefix.size() : 0), {values, name, any_prefix && !has_prefix(name)},
                names.renames, renamed);
  return renamed;
}

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1)
    parts.push_back(text.substr(begin, text.find(separator, begin) - begin));
  return parts;
}

std::string join_names(std::string_view outer, std::string_view inner) {
  return fmt::format("{}{}{}", outer, outer.empty() || inner.empty() ? "" : ".", inner);
}

}  // namespace weft
