// Checks on arguments that many ops share. Each message starts with the op's name.
#pragma once

#include "weft/graph/graph.h"
#include "weft/runtime/require.h"

namespace weft {

inline void require_floats(std::string_view op, Variable x) {
  require(is_float(x.dtype()), "{}: it needs floats, not {}", op, x.dtype());
}

/// Passes an absent `variable`.
inline void require_type(std::string_view op, std::string_view role, Variable variable, const Type& expected) {
  if (variable)
    require(variable.type() == expected, "{}: {} is {}, but should be {}", op, role, variable.type(), expected);
}

inline void require_matrix(std::string_view op, std::string_view role, Variable x) {
  require(x.shape().rank() == 2 && x.shape()[1].fixed(), "{}: {} has shape {}, but should be rows of a fixed width", op,
          role, x.shape());
}

}  // namespace weft
