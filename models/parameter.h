// What a definition says of one parameter.
#pragma once

#include <string>

#include "weft/runtime/shape.h"

namespace weft {

/// How a parameter starts when there is no checkpoint.
struct Initializer {
  enum class Kind { constant, normal, uniform };

  Kind kind = Kind::constant;
  double size = 0;  ///< The constant, the standard deviation, or the largest magnitude.
};

struct Parameter {
  std::string name;  ///< Its path among the layers.
  Shape shape;
  Initializer initializer;
  /// The parameter whose values it shares, unless a checkpoint stores other values under `name`.
  std::string tied_to;
  bool optional = false;  ///< A checkpoint may lack it, and its layer then does nothing.
  bool in_head = false;
  bool learns = true;  ///< Or else it is what PyTorch calls a buffer.
};

}  // namespace weft
