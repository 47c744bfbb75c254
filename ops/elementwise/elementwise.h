// Ops on each element by itself. Two operands broadcast as in NumPy.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

enum class Activation {
  none,
  relu,
  gelu,       ///< The exact form, with erf.
  gelu_tanh,  ///< The approximation of GPT-2.
  quick_gelu,
  silu,
  tanh,
  sigmoid,
  elu,
};

std::string to_string(Activation activation);

Variable activate(Variable x, Activation activation);
inline Variable relu(Variable x) { return activate(x, Activation::relu); }
inline Variable gelu(Variable x) { return activate(x, Activation::gelu); }
inline Variable silu(Variable x) { return activate(x, Activation::silu); }

Variable scale(Variable x, float factor);
Variable add(Variable a, Variable b);
Variable multiply(Variable a, Variable b);

inline Variable operator+(Variable a, Variable b) { return add(a, b); }
inline Variable operator*(Variable a, Variable b) { return multiply(a, b); }

}  // namespace weft
