// A network as the files of a checkpoint: the reverse of `Network::load`.
#pragma once

#include <filesystem>

#include "weft/models/network.h"

namespace weft {

/// Names tensors and classes as transformers does if it computes the same as the network. That is so when the
/// definition is a built-in one but for its config, and the config changes nothing that transformers has fixed.
class Export {
 public:
  explicit Export(Network network);

  /// The name in a checkpoint of a parameter or a layer.
  std::string stored_name(const std::string& name) const;
  /// The same in a model that transformers has loaded, which is what PEFT goes by.
  std::string module_name(const std::string& name) const;
  /// Whether it lies in transformers' base model, as a pooler does, and not beside it.
  bool in_body(const std::string& name) const;

  /// Writes config.json, definition.yaml and model.safetensors, with the values that `weights` has for the parameters.
  void write(const std::filesystem::path& folder, const Tensors& weights) const;

 private:
  Json config() const;
  std::string definition() const;

  Network network_;
  std::string model_type_, architecture_;
  bool standard_ = false;
  std::string prefix_;
  std::set<std::string> body_;       // The first parts of names.
  std::vector<std::string> unsaid_;  // Config keys that transformers would misread.
};

}  // namespace weft
