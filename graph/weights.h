// The values of parameters.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "weft/memory/tensor.h"

namespace weft {

/// Holds each parameter as it was given, often as a view of a mapped checkpoint, and shares among programs the forms
/// that are made of them: converted, merged, on a device. A form lives as long as a program uses it.
class Weights {
 public:
  Weights() = default;
  Weights(std::map<std::string, Tensor> values) : values_(std::move(values)) {}

  /// Gives a parameter its values, once.
  void add(const std::string& name, Tensor values);
  /// Gives parameters new values. That outdates their forms: programs make them anew at their next launch.
  void replace(const std::map<std::string, Tensor>& values);
  /// A promise not to call `replace`, which lets programs hold on to the values as they are given. Drop the programs
  /// that were compiled under it before you take it back.
  void set_final(bool value) { is_final_ = value; }
  bool is_final() const { return is_final_; }
  /// Throws if there is no such parameter.
  const Tensor& at(const std::string& name) const;
  const std::map<std::string, Tensor>& values() const { return values_; }
  /// It rises with each `replace`. That of a parameter is the one that last changed it.
  int64_t version() const { return version_; }
  int64_t version(const std::string& name) const { return versions_.contains(name) ? versions_.at(name) : 0; }

  /// The form that `recipe` names. `make` is called unless a program already holds it.
  std::shared_ptr<const Tensor> form(const std::string& recipe, const std::function<Tensor()>& make);
  size_t form_bytes() const;

 private:
  std::map<std::string, Tensor> values_;
  std::map<std::string, std::weak_ptr<const Tensor>> forms_;
  bool is_final_ = false;
  int64_t version_ = 0;
  std::map<std::string, int64_t> versions_;
};

}  // namespace weft
