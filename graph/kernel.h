// What runs an op on one device, for one set of types and capacities.
#pragma once

#include <functional>
#include <vector>

#include "weft/runtime/context.h"

namespace weft {

/// The tensors of one op in one plan. Symbols stand at their capacities, and an absent input has no `data`.
/// While an op is being bound, memory is not yet planned: a pointer then tells only its alignment.
struct Operands {
  const Context& context;
  std::vector<TensorView> inputs, outputs;
  /// For each input, whether it is whole before this kernel starts, so that a GPU kernel may read it before it waits.
  std::vector<bool> settled;
  std::byte* scratch = nullptr;
};

/// `run` never allocates or waits for the device, and writes every element of its outputs.
struct Kernel {
  std::function<void(const Operands&)> run;
  size_t scratch_bytes = 0;  ///< Uninitialized, aligned memory that is the kernel's own while it runs.
};

}  // namespace weft
