// Suggestions for a name that was mistyped.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace weft {

/// "; did you mean 'x'?" for the known name nearest to `name`, or nothing if none is near.
std::string suggestion(std::string_view name, std::span<const std::string> known);

}  // namespace weft
