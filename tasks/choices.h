// The words for the choices of inference, which the command and Python share.
#pragma once

#include "weft/graph/quantization.h"
#include "weft/tasks/requests.h"
#include "weft/tasks/training/spellings.h"

namespace weft {

inline Pooling parse_pooling(std::string_view name) {
  constexpr std::array values{Pooling::mean, Pooling::first, Pooling::max, Pooling::last};
  return values[parse_spelling<size_t>("pooling", name, Spellings<4>{"mean", "cls", "max", "last"})];
}

inline Quantization parse_quantization(std::string_view name) {
  return parse_spelling<Quantization>("quantize", name, Spellings<4>{"none", "fp8", "int8", "int8-weights"});
}

inline ScoreFunction parse_score_function(std::string_view name) {
  return parse_spelling<ScoreFunction>("function_to_apply", name, Spellings<3>{"none", "softmax", "sigmoid"});
}

}  // namespace weft
