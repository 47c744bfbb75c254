// Turns an exception into a part of a result.
#include "weft/tasks/failure.h"

#include "weft/runtime/out_of_memory.h"

namespace weft {

Failure Failure::of_input(const std::exception& cause) {
  return {.error = cause_of(cause), .out_of_memory = is_out_of_memory(cause)};
}

Failure Failure::of_model(const std::exception& cause) {
  Failure failure = of_input(cause);
  failure.model_failed = !failure.out_of_memory;
  return failure;
}

}  // namespace weft
