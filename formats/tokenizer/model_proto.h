// The protocol buffer in a SentencePiece model file.
#pragma once

#include <string>
#include <string_view>

namespace weft::tokenizing {

/// The parts of a model that encoding needs. Throws at what libsentencepiece does not check, and would crash on.
std::string checked_model_proto(std::string_view file);

}  // namespace weft::tokenizing
