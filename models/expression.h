// The expressions of definitions, such as `$n_inner or 4 * $n_embd`. docs/definitions.md has the grammar.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/formats/json_fwd.h"

namespace weft {

/// Gives the value of `$name`.
using Lookup = std::function<Json(const std::string& name)>;

class Expression {
 public:
  struct Term;

  /// Throws if `text` is no expression.
  explicit Expression(std::string_view text);

  /// The names that it may look up.
  const std::vector<std::string>& variables() const { return variables_; }
  Json evaluate(const Lookup& lookup) const;

 private:
  std::vector<std::string> variables_;
  std::shared_ptr<const Term> root_;
};

/// What bare text stands for: null, true, false, a number, or else itself.
Json literal(std::string_view text);

/// A condition is true, false or null.
bool holds(const Json& condition);

}  // namespace weft
