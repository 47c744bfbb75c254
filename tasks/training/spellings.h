// The words for the values of an enum.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "weft/runtime/require.h"

namespace weft {

/// In the order of the values.
template <size_t count>
using Spellings = std::array<std::string_view, count>;

inline constexpr Spellings<4> schedule_names{"linear", "constant", "cosine", "inverse_sqrt"};
inline constexpr Spellings<2> optim_names{"adamw", "sgd"};

template <class Enum, size_t count>
Enum parse_spelling(std::string_view option, std::string_view name, const Spellings<count>& names) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "{} is '{}', but must be one of {}", option, name, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace weft
