// Holds the answers of a model under load against those of one that is freshly loaded.
#pragma once

#include "tests/soak/call.h"

namespace weft::soak {

class Comparison {
 public:
  /// Throws unless `fresh`, asked for that input alone, agrees with `answer` within rounding.
  void add(const Model& fresh, const Request& request, size_t input, const Answer& answer);
  /// Prints the counts. Throws if more searches took another path than near ties explain.
  void conclude() const;

 private:
  void require_near(std::span<const float> found, std::span<const float> wanted, DType dtype);
  void add_search(const Model& fresh, const Request& request, size_t input, const Answer& answer, const Answer& wanted);

  int64_t answers_ = 0, searches_ = 0, diverged_ = 0;
  double expected_diverged_ = 0;  // At most.
  float largest_difference_ = 0;
};

}  // namespace weft::soak
