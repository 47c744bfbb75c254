// A bound on the work that a small definition can ask for, by using its values many times over.
#pragma once

#include "weft/models/yaml.h"

namespace weft {

/// Counts values each time that they are copied or computed. Text counts as a further value for each 32 bytes.
class Allowance {
 public:
  /// For reading a definition, whose inherited sections, defaults and heads are copied.
  static Allowance for_reading() { return Allowance(200'000); }
  /// For evaluating its expressions, and assembling its layers.
  static Allowance for_computing() { return Allowance(4'000'000); }

  /// These throw once it is used up.
  void spend(size_t values);
  void spend_on(const Yaml& yaml);
  void spend_on(const Json& value, int depth = 0);

  /// Spends on `yaml`. An error names its place.
  Yaml copy(const Yaml& yaml);
  /// `yaml.evaluate`, which spends on `yaml` and on all that it looks up.
  Json evaluate(const Yaml& yaml, const Lookup& lookup);

 private:
  explicit Allowance(size_t limit) : limit_(limit) {}

  size_t limit_, spent_ = 0;
};

}  // namespace weft
