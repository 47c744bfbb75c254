// The YAML of a definition or a job, as a tree in which every value knows its file and line.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/models/expression.h"
#include "weft/runtime/require.h"

namespace weft {

/// What a file may hold; by default, what a definition may. A value counts again for its anchor and for each alias.
struct YamlRules {
  size_t bytes = 256 << 10, values = 20'000;
  bool free_text = false;  ///< A scalar may be any text, in which `$` means nothing.
};

struct Yaml {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string place;  ///< "FILE:LINE". For an entry of a map, the line of its key.
  std::string key;    ///< Of an entry of a map.
  std::string text;   ///< Of a scalar.
  bool quoted = false;
  std::optional<Expression> expression;  ///< Of a scalar that has a `$` in it.
  std::vector<Yaml> children;            ///< In the order of the file.

  /// Refuses repeated keys, and a text that is too long or too deep.
  static Yaml parse(std::string_view text, const std::string& file, const YamlRules& rules = {});

  /// Adds to a map. Throws if that has the key already, or too many.
  void add_entry(Yaml entry);

  /// The entries of a map. Null counts as an empty one, and anything else is an error.
  const std::vector<Yaml>& entries() const;
  /// The items of a list. Null has none, and anything else is its own only item.
  std::span<const Yaml> items() const;
  /// The text of a scalar.
  const std::string& word() const;
  /// The entry under `name`, which is null if there is none.
  const Yaml& operator[](std::string_view name) const;
  explicit operator bool() const { return kind != Kind::null; }

  /// Throws if the map has another key. `owner` completes "... has no key".
  void allow_keys(std::span<const std::string> known, std::string_view owner) const;
  /// Throws if an expression at or below this value reads another variable.
  void allow_variables(const std::vector<std::string>& known) const;
  /// Replaces every expression by its value.
  Json evaluate(const Lookup& lookup) const;
  /// A document that `parse` reads as this value.
  std::string to_text() const;

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) const {
    fail("{}: {}", place, fmt::format(message, std::forward<Args>(args)...));
  }
};

}  // namespace weft
