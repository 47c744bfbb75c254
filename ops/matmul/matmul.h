// Matrix products.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if there is one. Sums are in float32;
/// a `cast` of the result to f32 keeps them unrounded.
Variable linear(Variable x, Variable weight, Variable bias = {});

/// `x` [..., in] times `matrix` [in, out].
Variable matmul(Variable x, Variable matrix);

}  // namespace weft
