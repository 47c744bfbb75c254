// Matches stored tensors to parameters, strictly.
#include "weft/models/binding.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "weft/runtime/require.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.dtype != b.dtype || a.strides != b.strides) return false;
  return a.data == b.data || (a.contiguous() && std::memcmp(a.data, b.data, a.bytes()) == 0);
}

std::string and_others(size_t count) { return count > 1 ? fmt::format(" and {} more", count - 1) : ""; }

/// Enough of `names` to write a definition from: those of the first block stand for all, and weights for their biases.
std::string samples_left_over(std::vector<std::string> names) {
  constexpr size_t most = 12;
  std::erase_if(names, [](const std::string& name) {
    return name.ends_with(".bias") || fnmatch("*.[1-9]*", name.c_str(), 0) == 0;
  });
  names.resize(std::min(names.size(), most));
  return names.empty() ? "" : fmt::format("; among those left over are {}", fmt::join(names, ", "));
}

class Binder {
 public:
  explicit Binder(const std::map<std::string, StoredTensor>& stored) : stored_(stored) {}

  void bind(const Parameter& parameter) {
    const Tensor* own = take(parameter.name, parameter.shape);
    if (parameter.tied_to.empty()) {
      if (own) bound_.emplace(parameter.name, *own);
      return;
    }
    // Any name of a tied group may be the one that is stored.
    if (const Tensor* partner = take(parameter.tied_to, parameter.shape)) bound_.emplace(parameter.tied_to, *partner);
    if (own && !same_values(bound_.emplace(parameter.tied_to, *own).first->second, *own))
      bound_.emplace(parameter.name, *own);
  }

  /// The names of the tensors that nothing took and nothing excuses.
  std::vector<std::string> left_over(const std::vector<std::string>& unused) const {
    std::set<std::string> used_parts;
    for (const std::string& name : taken_) used_parts.insert(first_part(name));
    std::vector<std::string> names;
    for (const auto& entry : stored_) {
      const std::string& name = entry.first;
      const bool of_another_head = entry.second.outside_body && !used_parts.contains(first_part(name));
      const auto matches = [&](const std::string& pattern) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; };
      if (!taken_.contains(name) && !of_another_head && std::ranges::none_of(unused, matches)) names.push_back(name);
    }
    return names;
  }

  const Tensors& bound() const { return bound_; }

 private:
  const Tensor* take(const std::string& name, const Shape& shape) {
    const auto found = stored_.find(name);
    if (found == stored_.end()) return nullptr;
    const auto& [values, stored_name, outside_body] = found->second;
    require(values.shape == shape, "the tensor '{}' has shape {}, but the definition and config call for {}",
            stored_name, values.shape, shape);
    require(is_float(values.dtype), "the tensor '{}' holds {}, not floats", stored_name, values.dtype);
    taken_.insert(name);
    return &values;
  }

  const std::map<std::string, StoredTensor>& stored_;
  std::set<std::string> taken_;
  Tensors bound_;
};

}  // namespace

Tensors bind_checkpoint(const std::vector<Parameter>& parameters, const std::map<std::string, StoredTensor>& stored,
                        const std::vector<std::string>& unused) {
  Binder binder(stored);
  for (const Parameter& parameter : parameters) binder.bind(parameter);

  std::vector<std::string> missing;
  std::set<std::string> seen;
  for (const Parameter& parameter : parameters) {
    const std::string& name = parameter.tied_to.empty() ? parameter.name : parameter.tied_to;
    if (!parameter.optional && !binder.bound().contains(name) && seen.insert(name).second) missing.push_back(name);
  }
  const std::vector<std::string> extra = binder.left_over(unused);
  constexpr size_t most_compared = 1000;
  const auto candidates = std::span(extra).first(std::min(extra.size(), most_compared));
  if (!missing.empty())
    fail("the checkpoint lacks the tensor '{}'{}{}", missing.front(), and_others(missing.size()),
         missing.size() > 2 ? samples_left_over(extra) : suggestion(missing.front(), candidates));
  if (!extra.empty())
    fail("the definition has no place for the tensor '{}'{}", stored.at(extra.front()).stored_name,
         and_others(extra.size()));
  return binder.bound();
}

}  // namespace weft
