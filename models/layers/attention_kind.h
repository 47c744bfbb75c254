// The kind of an attention layer, which its definition may set, or else the config.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "weft/formats/json_fwd.h"

namespace weft {

class LayerCall;
struct AttentionCall;

/// Arguments of `attention`. Every model's config may hold their defaults, each under "attention_" and its name.
inline constexpr std::array<std::string_view, 8> kind_arguments = {"kind", "clusters",  "top_k", "iterations",
                                                                   "bits", "hash_bias", "seed",  "length_limit"};

inline std::string config_key_for(std::string_view argument) { return "attention_" + std::string(argument); }

/// Whether the config asks for another kind than full attention.
bool switches_attention(const Json& config);

/// Sets the method of `attention`, and makes it causal if the kind says so.
void read_kind(const LayerCall& call, AttentionCall& attention);

}  // namespace weft
