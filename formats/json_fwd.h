// The name `Json`, for headers that need no more of it.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace weft {

namespace own_json {

template <class T, class Enabled = void>
struct Serializer;

}  // namespace own_json

/// As `nlohmann::json`, but a type of our own, so that json.h can change how it is freed and leave a host's alone.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, double, std::allocator,
                                  own_json::Serializer>;

}  // namespace weft
