// The name `Json`, for headers that need no more of it.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace weft {

using Json = nlohmann::json;

}  // namespace weft
