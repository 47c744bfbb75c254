// What the activations are called in messages and in engines.
#pragma once

#include <array>
#include <string_view>

namespace weft {

/// In the order of Activation. A name that is here never changes.
inline constexpr auto activation_names = std::to_array<std::string_view>(
    {"none", "relu", "gelu", "gelu_tanh", "quick_gelu", "silu", "tanh", "sigmoid", "elu"});

}  // namespace weft
