// The names of structures and heads.
#include "weft/models/facts.h"

#include <array>

namespace weft {

std::string to_string(Structure structure) {
  return std::array{"encoder", "decoder", "encoder_decoder"}[static_cast<int>(structure)];
}

std::string to_string(Head head) {
  return std::array{
      "none",           "language_model", "masked_lm", "sequence_classifier", "token_classifier", "image_classifier",
      "node_classifier"}[static_cast<int>(head)];
}

}  // namespace weft
