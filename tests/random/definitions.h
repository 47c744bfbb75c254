// Random model definitions.
#pragma once

#include <string>

#include "tests/random/graphs.h"

namespace weft::testing {

/// The YAML of an encoder, a decoder, an encoder-decoder or a model of images, with room for 400 positions.
std::string random_definition(Dice& dice, Scale scale);

}  // namespace weft::testing
