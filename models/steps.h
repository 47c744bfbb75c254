// Reads the parts of a definition that name layers.
#pragma once

#include "weft/models/allowance.h"
#include "weft/models/definition.h"

namespace weft {

/// Checks every layer, key and variable as it reads, also where a condition will skip them.
class StepReader {
 public:
  /// Takes the `layers` and `defaults` of a definition, and the variables that all of its expressions may read.
  StepReader(const Yaml& layers, const Yaml& defaults, std::vector<std::string> variables, Allowance& allowance);

  const std::map<std::string, Composite>& composites() const { return composites_; }
  Steps read(const Yaml& steps) const { return read(steps, variables_); }

 private:
  using Names = std::vector<std::string>;

  void declare(const Yaml& layer);
  Steps read(const Yaml& steps, const Names& variables) const;
  Step read_step(const Yaml& step, const Names& variables) const;
  /// The keys that a layer takes, its shorthand first.
  Names keys_of(const std::string& layer, const Yaml& mention) const;

  const Yaml& defaults_;
  Allowance& allowance_;
  Names variables_;
  std::map<std::string, Composite> composites_;
};

/// `block` for the key `block(heads, causal=false)`.
std::string layer_name(std::string_view signature);

/// The items of `a, b`, without the spaces around them.
std::vector<std::string> comma_separated(std::string_view text);

}  // namespace weft
