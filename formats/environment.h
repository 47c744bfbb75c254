// Environment variables.
#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace weft {

/// The value of the first of `names` that is set and not empty, or else `fallback`.
inline std::string environment(std::initializer_list<const char*> names, std::string fallback = "") {
  for (const char* name : names)
    if (const char* value = std::getenv(name); value && *value) return value;
  return fallback;
}

}  // namespace weft
