// Why one input of a call failed, while the others went on.
#pragma once

#include <exception>
#include <string>

namespace weft {

struct Failure {
  std::string error;           ///< If not empty, the cause. The result then holds no values.
  bool model_failed = false;   ///< The error is the model's or the device's, and not the input's.
  bool out_of_memory = false;  ///< The error is that the input did not fit in the memory that was left.

  /// Each blames that party, unless memory ran out.
  static Failure of_input(const std::exception& cause);
  static Failure of_model(const std::exception& cause);
};

}  // namespace weft
