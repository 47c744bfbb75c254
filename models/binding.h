// Gives a definition's parameters their values, from a checkpoint or from their initializers.
#pragma once

#include "weft/models/name_map.h"
#include "weft/models/network.h"

namespace weft {

/// Views of `stored`, by parameter. A tied parameter is among them only if its stored values differ from its partner's.
/// Throws if a tensor is missing or misshapen, or if one is left over that is neither another head's nor `unused`.
Tensors bind_checkpoint(const std::vector<Parameter>& parameters, const std::map<std::string, StoredTensor>& stored,
                        const std::vector<std::string>& unused);

/// Each value depends only on the seed, the parameter's name and the value's place in it.
Tensors initialize(const std::vector<Parameter>& parameters, const RandomWeights& options);

}  // namespace weft
