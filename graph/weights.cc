// Looking up parameters and their forms.
#include "weft/graph/weights.h"

#include "weft/runtime/require.h"

namespace weft {

void Weights::add(const std::string& name, Tensor values) {
  require(values_.emplace(name, std::move(values)).second, "parameter '{}' already has values", name);
}

void Weights::replace(const std::map<std::string, Tensor>& values) {
  require(!is_final_, "these weights are final, and cannot be replaced");
  ++version_;
  for (const auto& [name, tensor] : values) {
    values_[name] = tensor;
    versions_[name] = version_;
  }
  std::erase_if(forms_, [](const auto& entry) { return entry.second.expired(); });
}

const Tensor& Weights::at(const std::string& name) const {
  const auto found = values_.find(name);
  require(found != values_.end(), "parameter '{}' has no values", name);
  return found->second;
}

std::shared_ptr<const Tensor> Weights::form(const std::string& recipe, const std::function<Tensor()>& make) {
  if (const auto found = forms_.find(recipe); found != forms_.end())
    if (auto held = found->second.lock()) return held;
  auto form = std::make_shared<const Tensor>(make());
  forms_[recipe] = form;
  return form;
}

size_t Weights::form_bytes() const {
  size_t bytes = 0;
  for (const auto& [recipe, form] : forms_)
    if (const auto held = form.lock()) bytes += held->bytes();
  return bytes;
}

}  // namespace weft
